#include "analysis/host/host_activity.h"

#include <algorithm>

#include "base/units.h"

namespace gpudiag {
namespace {

// A polled counter says that the thread waited, but not when. It explains a call only if that call is
// about as long as a time slice, and the counter grew by most of its length.
int64_t polled_wait_ns(const std::vector<Preemption>& polled, Interval call) {
  if (call.length_ns() < 200 * kMicrosecond) return 0;
  int64_t waited_ns = 0;
  auto sample = std::partition_point(polled.begin(), polled.end(),
                                     [&](const Preemption& p) { return p.end_ns <= call.start_ns; });
  for (; sample != polled.end() && sample->start_ns < call.end_ns; ++sample)
    waited_ns = saturating_sum(waited_ns, sample->waited_ns);
  return 2 * waited_ns >= call.length_ns() ? std::min(waited_ns, call.length_ns()) : 0;
}

}  // namespace

HostActivity::HostActivity(const Capture& capture) : threads_(capture.threads.size()) {
  struct Lists {
    std::vector<Interval> loading, queue_full, profiler, preempted;
  };
  std::vector<Lists> of_thread(capture.threads.size());
  std::vector<Lists> of_process(capture.processes.size());
  for (const Overhead& overhead : capture.overheads) {
    const Interval interval{overhead.start_ns, overhead.end_ns};
    const bool loading = overhead.kind == OverheadKind::kJit || overhead.kind == OverheadKind::kModuleLoad ||
                         overhead.kind == OverheadKind::kFunctionLoad;
    // Loading holds a lock that the launches of every thread need.
    if (loading) of_process[overhead.process].loading.push_back(interval);
    if (overhead.kind == OverheadKind::kProfiler && overhead.thread != kNoId)
      of_thread[overhead.thread].profiler.push_back(interval);
    if (overhead.kind == OverheadKind::kQueueFull) {
      (overhead.thread != kNoId ? of_thread[overhead.thread] : of_process[overhead.process])
          .queue_full.push_back(interval);
    }
  }
  for (const Preemption& preemption : capture.preemptions) {
    if (preemption.waited_ns >= preemption.end_ns - preemption.start_ns) {
      of_thread[preemption.thread].preempted.push_back({preemption.start_ns, preemption.end_ns});
    } else if (preemption.waited_ns > 0) {
      threads_[preemption.thread].polled.push_back(preemption);
    }
  }

  processes_.reserve(of_process.size());
  for (Lists& lists : of_process)
    processes_.push_back({IntervalSet(std::move(lists.loading)), IntervalSet(std::move(lists.queue_full))});

  std::vector<bool> calls_cuda(capture.threads.size());
  for (const Call& call : capture.calls) calls_cuda[call.thread] = true;
  for (ThreadId id = 0; id < threads_.size(); ++id) {
    Obstacles& obstacles = threads_[id];
    obstacles.process = capture.threads[id].process;
    if (!calls_cuda[id]) continue;
    obstacles.queue_full = IntervalSet(std::move(of_thread[id].queue_full));
    obstacles.profiler = IntervalSet(std::move(of_thread[id].profiler));
    obstacles.preempted = IntervalSet(std::move(of_thread[id].preempted));
    std::sort(obstacles.polled.begin(), obstacles.polled.end(),
              [](const Preemption& a, const Preemption& b) { return a.end_ns < b.end_ns; });
  }
}

CauseTimes HostActivity::evidence(ThreadId thread, Interval interval) const {
  const Obstacles& obstacles = threads_[thread];
  const SharedObstacles& shared = processes_[obstacles.process];
  CauseTimes times;
  times[Cause::kModuleLoad] = shared.loading.overlap_ns(interval);
  times[Cause::kQueueFull] = shared.queue_full.overlap_ns(interval);
  for_each_within(obstacles.queue_full.intervals(), interval, [&](Interval own) {
    times[Cause::kQueueFull] += std::max<int64_t>(own.length_ns(), 0) - shared.queue_full.overlap_ns(own);
  });
  times[Cause::kProfiler] = obstacles.profiler.overlap_ns(interval);
  times[Cause::kPreempted] =
      std::max(obstacles.preempted.overlap_ns(interval), polled_wait_ns(obstacles.polled, interval));
  return times;
}

}  // namespace gpudiag
