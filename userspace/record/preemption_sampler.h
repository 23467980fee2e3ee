// Records when the threads that call CUDA were kept off the CPU: exactly where the scheduler's events may be
// read, and otherwise from its counters, which need no privilege.
#pragma once

#include <deque>

#include "model/capture_index.h"
#include "probe/context_switches.h"

namespace gpudiag {

class PreemptionSampler {
 public:
  PreemptionSampler(pid_t program, int64_t origin_ns);
  // For a program whose threads have already started, which the scheduler's events would not follow.
  explicit PreemptionSampler(int64_t origin_ns) : origin_ns_(origin_ns), switches_(fail("not followed")) {}

  // Call about every 50 ms, and once more at the end.
  void drain(Capture& capture, CaptureIndex& index);

 private:
  struct Reading {
    int64_t time_ns = 0;
    int64_t waited_ns = 0;
  };

  void drain_events(Capture& capture);
  void poll_counters(Capture& capture, CaptureIndex& index);

  const int64_t origin_ns_;
  Result<ContextSwitches> switches_;
  std::deque<OffCpuSpell> unclaimed_;  // Of threads that have not been seen to call CUDA yet.
  std::map<ThreadId, Reading> readings_;
  int64_t polled_at_ns_ = 0;
};

}  // namespace gpudiag
