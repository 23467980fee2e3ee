// A sampled recording's long windows, each of which can be analysed like a short, whole recording.
#pragma once

#include <vector>

#include "analysis/selection.h"

namespace gpudiag {

struct LongWindow {
  ProcessId process = 0;
  Interval time;  // From its first call to its last.
  // Launches a second: in it, and around the other windows of the run's later half.
  double rate = 0;
  double usual_rate = 0;
};

// The selected ones that launch about as fast as the run does, the latest first.
std::vector<LongWindow> typical_long_windows(const Capture& capture, ProcessId process, const Filter& filter);

// It has the same strings, threads, devices and streams, and no windows.
Capture capture_of(const Capture& sample, const LongWindow& window);

}  // namespace gpudiag
