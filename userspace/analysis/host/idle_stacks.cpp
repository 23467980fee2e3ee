#include "analysis/host/idle_stacks.h"

#include <algorithm>
#include <map>

#include "analysis/launch/causes.h"
#include "analysis/ordered.h"
#include "analysis/steps/steps.h"

namespace gpudiag {
namespace {

// Time in which some GPUs of a process got their next work from one thread. It counts once for each.
struct Wait : Interval {
  int64_t gpus = 1;
};
using WaitsByThread = std::map<ThreadId, std::vector<Wait>>;

// Gives each moment of the steady steps to the thread that launched the next work.
WaitsByThread waits_for_next_thread(const Capture& capture, const Steps& steps) {
  IntervalSet steady;
  for (const Step& step : steps.all) {
    if (step.role == StepRole::kSteady) steady.append(step.time);
  }
  std::vector<const Work*> work = steps.work;
  std::erase_if(work, [](const Work* one) { return one->call == kNoId; });
  std::ranges::stable_sort(work, {}, &Work::start_ns);
  WaitsByThread threads;
  auto next = work.begin();
  for (Interval rest : work.empty() ? std::span<const Interval>() : steady.intervals()) {
    while (rest.length_ns() > 0) {
      while (next + 1 != work.end() && (*next)->start_ns <= rest.start_ns) ++next;
      const int64_t until_ns =
          next + 1 != work.end() ? std::min((*next)->start_ns, rest.end_ns) : rest.end_ns;
      std::vector<Wait>& waits = threads[capture.calls[(*next)->call].thread];
      if (waits.empty() || waits.back().end_ns != rest.start_ns) waits.push_back({rest});
      rest.start_ns = waits.back().end_ns = until_ns;
    }
  }
  return threads;
}

// In order and without overlap: where waits overlapped, their GPUs are added up.
std::vector<Wait> added_up(const std::vector<Wait>& waits) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  changes.reserve(2 * waits.size());
  for (const Wait& wait : waits) {
    changes.emplace_back(wait.start_ns, wait.gpus);
    changes.emplace_back(wait.end_ns, -wait.gpus);
  }
  sort_mostly_sorted(changes.begin(), changes.end(), std::less());
  std::vector<Wait> sums;
  int64_t gpus = 0, since_ns = 0;
  for (const auto& [time_ns, change] : changes) {
    if (gpus > 0 && time_ns > since_ns) sums.push_back({{since_ns, time_ns}, gpus});
    gpus += change;
    since_ns = time_ns;
  }
  return sums;
}

// Only `waits` is walked: `idle` has the gaps between all processes' work.
int64_t idle_within(const IntervalSet& idle, std::span<const Wait> waits, Interval part) {
  int64_t total_ns = 0;
  for_each_within(waits, part, [&](const Wait& wait) {
    total_ns = saturating_sum(total_ns, std::min(idle.overlap_ns(wait), INT64_MAX / wait.gpus) * wait.gpus);
  });
  return total_ns;
}

// A sweep passes all of a thread's spans, so a process with many GPUs has them swept together.
class IdleSweeper {
 public:
  IdleSweeper(const Capture& capture, const SpanIndex& spans,
              const std::function<void(const IdleStack&)>& visit)
      : capture_(capture), spans_(spans), visit_(visit), without_cpu_(time_without_cpu(capture)) {}

  // The GPUs of a process must come one after another.
  void add(const Steps& steps, const IntervalSet& idle) {
    if (steps.process != process_) finish_process();
    process_ = steps.process;
    WaitsByThread threads = waits_for_next_thread(capture_, steps);
    ThreadId main = kNoId;
    size_t cost_alone = 0;
    for (const auto& [thread, waits] : threads) {
      if (main == kNoId && capture_.threads[thread].tid == capture_.processes[process_].pid) main = thread;
      cost_alone += spans_.count(thread) + without_cpu_[thread].intervals().size();
    }
    // A sweep of its own begins a GPU's time with the first sample in it. It is also the cheaper where other
    // processes have cut the idle time into many pieces.
    constexpr size_t kFewGpus = 16;
    if (++gpus_ <= kFewGpus || cost_alone < idle.intervals().size())
      return sweep(std::move(threads), main, idle);
    for (const auto& [thread, waits] : threads) {
      std::vector<Wait>& together = together_[main][thread];
      for (const Wait& wait : waits)
        for_each_within(idle.intervals(), wait, [&](Interval part) { together.push_back({part}); });
    }
  }

  void finish_process() {
    const IntervalSet always({{-kMaxTimeNs, kMaxTimeNs}});
    for (auto& [main, threads] : std::exchange(together_, {})) sweep(std::move(threads), main, always);
    gpus_ = 0;
  }

 private:
  // A thread that is in nothing works for the main one, as in PyTorch's backward pass.
  void sweep(WaitsByThread threads, ThreadId main, const IntervalSet& idle) const {
    std::vector<Wait>* const of_main = main != kNoId ? &threads[main] : nullptr;
    for (const auto& [thread, waits] : threads) {
      if (thread != main) sweep_thread(thread, added_up(waits), idle, of_main);
    }
    if (of_main != nullptr) sweep_thread(main, added_up(*of_main), idle, nullptr);
  }

  // The waits in which the thread has no stack go to `outside`, if that is given.
  void sweep_thread(ThreadId thread, std::span<const Wait> waits, const IntervalSet& idle,
                    std::vector<Wait>* outside) const {
    if (waits.empty()) return;
    spans_.sweep(thread, {waits.front().start_ns, waits.back().end_ns},
                 [&](Interval part, std::span<const OpenSpan> stack) {
                   if (stack.empty() && outside != nullptr)
                     return for_each_within(waits, part, [&](const Wait& wait) { outside->push_back(wait); });
                   IdleStack found{process_, stack, idle_within(idle, waits, part)};
                   if (found.idle_ns == 0) return;
                   for_each_within(without_cpu_[thread].intervals(), part, [&](Interval spell) {
                     found.without_cpu_ns =
                         saturating_sum(found.without_cpu_ns, idle_within(idle, waits, spell));
                   });
                   visit_(found);
                 });
  }

  const Capture& capture_;
  const SpanIndex& spans_;
  const std::function<void(const IdleStack&)>& visit_;
  const std::vector<IntervalSet> without_cpu_;

  ProcessId process_ = 0;
  size_t gpus_ = 0;
  // Only idle time. By the main thread, which is kNoId for the GPUs that it gave no work.
  std::map<ThreadId, WaitsByThread> together_;
};

}  // namespace

IntervalSet busy_time_of(const Schedule& schedule, DeviceId device) {
  std::vector<Interval> times;
  schedule.for_each_work_on(device, [&](const Work& work) { times.push_back({work.start_ns, work.end_ns}); });
  return IntervalSet(std::move(times));
}

std::vector<IntervalSet> time_without_cpu(const Capture& capture) {
  std::vector<std::vector<Interval>> spells(capture.threads.size());
  for (const Preemption& spell : capture.preemptions) {
    if (spell.waited_ns >= spell.end_ns - spell.start_ns)
      spells[spell.thread].push_back({spell.start_ns, spell.end_ns});
  }
  return std::vector<IntervalSet>(spells.begin(), spells.end());
}

void visit_idle_stacks(const Schedule& schedule, const Selection& selection, const SpanIndex& spans,
                       const std::function<void(const IdleStack&)>& visit) {
  const Capture& capture = schedule.capture();
  std::vector<IntervalSet> idle_on;
  idle_on.reserve(capture.devices.size());
  for (DeviceId device = 0; device < capture.devices.size(); ++device)
    idle_on.push_back(selection.span_on(device).without(busy_time_of(schedule, device)));
  IdleSweeper sweeper(capture, spans, visit);
  visit_all_steps(schedule, selection,
                  [&](const Steps& steps) { sweeper.add(steps, idle_on[steps.device]); });
  sweeper.finish_process();
}

}  // namespace gpudiag
