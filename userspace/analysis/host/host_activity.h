// What kept the host's threads from finishing their calls.
#pragma once

#include <map>
#include <vector>

#include "analysis/intervals.h"
#include "analysis/launch/causes.h"
#include "model/capture.h"

namespace gpudiag {

class HostActivity {
 public:
  explicit HostActivity(const Capture& capture);

  // The time within `interval` that there is evidence for, by host cause. The causes may overlap each other.
  CauseTimes evidence(ThreadId thread, Interval interval) const;

  // When the profiler held the thread up.
  const IntervalSet& profiler_pauses(ThreadId thread) const { return threads_[thread].profiler; }

 private:
  // What holds up every thread of a process.
  struct SharedObstacles {
    IntervalSet loading;
    IntervalSet queue_full;
  };
  struct Obstacles {
    ProcessId process = 0;
    IntervalSet queue_full;
    IntervalSet profiler;
    IntervalSet preempted;  // Exactly.
    // Where only a polled counter is known: the ends of its intervals, ascending, and the waiting in each.
    std::vector<Preemption> polled;
  };

  std::vector<SharedObstacles> processes_;
  std::vector<Obstacles> threads_;
};

}  // namespace gpudiag
