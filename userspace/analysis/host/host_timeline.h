// The launching threads of one process as a single line of time, cut into named pieces. docs/steps.md gives
// the rules.
#pragma once

#include <vector>

#include "analysis/host/call_roles.h"
#include "analysis/host/doings.h"
#include "analysis/steps/steps.h"

namespace gpudiag {

// A call, or the time between two.
struct HostPiece {
  Interval time;
  Doing doing;
  const Work* work = nullptr;  // What it prepares or launches, or the copy that it waits for.
  bool waits = false;          // It cannot end before the GPU has done the work that it had done then.

  // If such a piece waits, it is for room in the queue and not for results.
  bool launches() const {
    return doing.kind == DoingKind::kDispatching || doing.kind == DoingKind::kLaunchingRun;
  }
};

// A stretch of the host's time, and the work that was issued in it.
struct HostWindow {
  Interval time;
  std::span<const Work* const> work;
};

// For each window, pieces that cover it without gap or overlap. Windows are in order, and do not overlap.
std::vector<std::vector<HostPiece>> cut_host_time(const Schedule& schedule, const SpanIndex& spans,
                                                  std::span<const HostWindow> windows);

}  // namespace gpudiag
