// A sampled recording's long windows, each of which can be analysed like a short, whole recording.
#pragma once

#include <vector>

#include "analysis/steps/steady.h"

namespace gpudiag {

struct LongWindow {
  ProcessId process = 0;
  Interval time;        // From its first call to its last.
  double slowdown = 0;  // How much longer its steps took than the run's do, as a fraction.
};

// The selected ones, the latest first.
std::vector<LongWindow> find_long_windows(const Capture& capture, ProcessId process, const Filter& filter);

// Sets the window's slowdown, and returns whether its steady steps can stand for the run. `queue_ns` is how
// far the GPU falls behind the host.
bool compare_with_run(const Capture& sample, const Steady& steady, int64_t queue_ns, LongWindow& window);

// It has the same strings, threads, devices and streams, and no windows.
Capture capture_of(const Capture& sample, const LongWindow& window);

}  // namespace gpudiag
