// SPDX-License-Identifier: MIT
#include "inject/sampling.h"

#include <unistd.h>

#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <shared_mutex>
#include <utility>

#include "inject/clock.h"
#include "inject/event_clock.h"
#include "inject/long_window_plan.h"
#include "inject/right_of_way.h"
#include "inject/sampled_calls.h"

namespace gpudiag::inject {
namespace {

constexpr WindowLimits kShortWindow{kMs, INT64_MAX};
constexpr size_t kMostOpenWindows = 64;

// Set while our own calls pass through the hook.
thread_local bool inside_sampler = false;

struct Context {
  Context(const Driver& driver, CUcontext context, uint32_t id) : handle(context), number(id), clock(driver) {
    driver.cuCtxGetDevice(&device);
  }

  CUcontext handle;
  uint32_t number;
  CUdevice device = 0;
  EventClock clock;
};

struct Sample {
  SampledCall call;
  Context* context = nullptr;
  CUevent before = nullptr;
  CUevent after = nullptr;
};

struct SampleWindow {
  explicit SampleWindow(WindowLimits most) : limits(most) {}

  const WindowLimits limits;
  const int64_t start_ns = now_ns();
  std::atomic<int64_t> added_ns = 0;
  std::atomic<int64_t> filled_ns = INT64_MAX;  // When it reached its most calls.
  std::atomic<int> issuing = 0;                // Calls that issue work and have not returned.
  // Guarded by Sampler::mutex_.
  std::vector<Sample> samples;
  std::set<uint32_t> streams;
  bool closed = false;
  bool waiting = false;

  size_t passed = 0;  // The samples that the GPU is known to be done with.

  bool is_long() const { return limits.length_ns > kShortWindow.length_ns; }
  int64_t deadline_ns() const { return std::min<int64_t>(start_ns + limits.length_ns + added_ns, filled_ns); }
  int64_t own_length_ns() const {
    return std::max(deadline_ns() - start_ns - added_ns, kShortWindow.length_ns);
  }
};

struct WindowCost {
  int64_t time_ns = 0;  // About.
  int64_t calls = 0;
};

// Never destroyed: the program may call the driver until the process is gone.
class Sampler {
 public:
  explicit Sampler(SpoolWriter& spool) : spool_(spool) {}

  int observe(const wire::HookedCall& call) {
    if (inside_sampler) return call.forward();
    event_creation.give_way();
    const int64_t entered_ns = now_ns();
    const std::shared_ptr<SampleWindow> window = current_window();
    if (!window || entered_ns > window->deadline_ns()) return call.forward();

    inside_sampler = true;
    std::optional<SampledCall> described = describe_call(driver_, call);
    const int result =
        described ? time_call(call, {std::move(*described)}, *window, entered_ns) : call.forward();
    inside_sampler = false;
    return result;
  }

  WindowCost run_window(wire::DriverHook& hook, int (*observer)(const wire::HookedCall&), WindowLimits limits,
                        const Pause& pause) {
    if (const std::lock_guard lock(mutex_); windows_.size() >= kMostOpenWindows) return {};
    const auto window = std::make_shared<SampleWindow>(limits);
    std::unique_lock lock(mutex_);
    windows_.push_back(window);
    lock.unlock();
    const int64_t waits_begun = hook.waits_begun;
    hook.observer = observer;
    while (now_ns() < window->deadline_ns() &&
           pause(std::chrono::nanoseconds(std::min(window->deadline_ns() - now_ns(), 5 * kMs)))) {
    }
    const bool waiting = hook.waits_ended < waits_begun;
    while (event_creation.needs_calls_held() && pause(std::chrono::milliseconds(1))) {
    }
    hook.observer = nullptr;
    lock.lock();
    window->waiting = waiting;
    // The GPU spends about this long on each pair of events, and we on reading them.
    constexpr int64_t kPairNs = 4'000;
    const int64_t calls = std::ssize(window->samples);
    return {window->added_ns + calls * kPairNs, calls};
  }

  void spool_finished_windows() {
    const std::shared_lock alive(lifetime_);
    spool_windows();
  }

  // What has not finished by now is left out of the sample.
  void forget_contexts() {
    if (getpid() != pid_ || inside_sampler) return;
    const std::lock_guard alone(lifetime_);
    inside_sampler = true;
    with_relaxed_capture([&] { spool_windows(); });
    const std::lock_guard lock(mutex_);
    for (const auto& window : windows_) window->closed = true;
    windows_.clear();
    contexts_.clear();
    stream_numbers_.clear();
    inside_sampler = false;
  }

  // Otherwise a question about any stream or event spoils a graph that another thread is capturing.
  void with_relaxed_capture(auto&& work) const {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver_.cuThreadExchangeStreamCaptureMode(&mode);
    work();
    driver_.cuThreadExchangeStreamCaptureMode(&mode);
  }

 private:
  std::shared_ptr<SampleWindow> current_window() {
    const std::lock_guard lock(mutex_);
    return windows_.empty() ? nullptr : windows_.back();
  }

  // False if the call is not to be sampled, as when its stream is being captured into a graph.
  bool place(Sample& sample, SampleWindow& window) {
    wire::TimedCall& record = sample.call.record;
    CUcontext handle = nullptr;
    CUstreamCaptureStatus capturing = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver_.cuCtxGetCurrent(&handle) != CUDA_SUCCESS || handle == nullptr ||
        driver_.cuStreamIsCapturing(sample.call.stream, &capturing) != CUDA_SUCCESS ||
        capturing != CU_STREAM_CAPTURE_STATUS_NONE)
      return false;

    std::unique_lock lock(mutex_);
    if (window.closed) return false;
    std::unique_ptr<Context>& context = contexts_[handle];
    if (!context) context = std::make_unique<Context>(driver_, handle, ++numbers_given_);
    sample.context = context.get();
    record.context = context->number;
    record.device = context->device;
    const uint32_t owner = sample.call.stream == CU_STREAM_PER_THREAD ? record.tid : 0;
    record.stream =
        stream_numbers_.try_emplace({sample.call.stream, owner}, stream_numbers_.size() + 1).first->second;
    if (!sample.call.issues_work()) return true;
    ++window.issuing;
    const bool first = window.streams.insert(record.stream).second;
    lock.unlock();

    if (first)
      with_relaxed_capture([&] {
        record.behind_untraced = driver_.cuStreamQuery(sample.call.stream) == CUDA_ERROR_NOT_READY ? 1 : 0;
      });
    sample.before = sample.context->clock.take();
    sample.after = sample.context->clock.take();
    return true;
  }

  int time_call(const wire::HookedCall& call, Sample sample, SampleWindow& window, int64_t entered_ns) {
    wire::TimedCall& record = sample.call.record;
    // A wait can last for ever, so it holds nothing meanwhile.
    const bool waits = record.kind >= wire::TimedKind::kHostWait;
    std::shared_lock alive(lifetime_, std::defer_lock);
    if (!waits && (!alive.try_lock() || !place(sample, window))) return call.forward();

    const auto mark = [&](CUevent event) {
      return event != nullptr && driver_.cuEventRecord(event, sample.call.stream) == CUDA_SUCCESS;
    };
    const bool issues = sample.call.issues_work();
    bool timed = issues && sample.after != nullptr && mark(sample.before);
    record.start_ns = now_ns();
    const int result = call.forward();
    record.end_ns = now_ns();
    timed = timed && result == CUDA_SUCCESS && mark(sample.after);
    const int64_t left_ns = now_ns();
    if (window.is_long()) {
      // With the queue full, our events wait for room in place of the call.
      constexpr int64_t kLongestOwnNs = kMs / 20;
      if (record.start_ns - entered_ns > kLongestOwnNs && is_behind(sample)) record.start_ns = entered_ns;
      if (left_ns - record.end_ns > kLongestOwnNs && is_behind(sample)) record.end_ns = left_ns;
    }
    window.added_ns += record.start_ns - entered_ns + left_ns - record.end_ns;

    if (issues && !timed) release(sample);
    const std::lock_guard lock(mutex_);
    if (!window.closed && (timed || !issues)) window.samples.push_back(std::move(sample));
    if (std::ssize(window.samples) == window.limits.calls) window.filled_ns = now_ns();
    if (issues) --window.issuing;
    return result;
  }

  bool is_behind(const Sample& sample) const {
    bool behind = false;
    if (sample.before != nullptr)
      with_relaxed_capture([&] { behind = driver_.cuEventQuery(sample.before) == CUDA_ERROR_NOT_READY; });
    return behind;
  }

  static void release(const Sample& sample) {
    sample.context->clock.give_back(sample.before);
    sample.context->clock.give_back(sample.after);
  }

  bool has_finished(SampleWindow& window) {
    if (const std::lock_guard lock(mutex_); !window.closed) {
      if (window.issuing > 0 || now_ns() < window.deadline_ns()) return false;
      window.closed = true;
    }
    // From the last back, since the last is the likeliest to be still running.
    for (; window.passed < window.samples.size(); ++window.passed) {
      CUevent event = window.samples[window.samples.size() - 1 - window.passed].after;
      if (event != nullptr && driver_.cuEventQuery(event) == CUDA_ERROR_NOT_READY) return false;
    }
    return true;
  }

  // False if the GPU's clock could not be read.
  bool read_times(SampleWindow& window) {
    std::set<Context*> used;
    for (const Sample& sample : window.samples) {
      if (sample.after != nullptr) used.insert(sample.context);
    }
    bool read = true;
    for (Context* context : used) {
      if (driver_.cuCtxPushCurrent_v2(context->handle) != CUDA_SUCCESS) return false;
      read = read && context->clock.synchronise();
      for (Sample& sample : window.samples) {
        if (!read || sample.context != context || sample.after == nullptr) continue;
        sample.call.record.gpu_before_ns = context->clock.time_of(sample.before).value_or(0);
        sample.call.record.gpu_after_ns = context->clock.time_of(sample.after).value_or(0);
      }
      driver_.cuCtxPopCurrent_v2(nullptr);
    }
    return read;
  }

  // One thread at a time: the background thread, or another that holds `lifetime_` alone.
  void spool_windows() {
    for (;;) {
      std::unique_lock lock(mutex_);
      if (windows_.empty()) return;
      const std::shared_ptr<SampleWindow> window = windows_.front();
      lock.unlock();
      if (!has_finished(*window)) return;

      wire::Records records;
      const bool timed = read_times(*window);
      for (const Sample& sample : window->samples) {
        if (timed) records.add(sample.call.record, sample.call.text);
        if (sample.after != nullptr) release(sample);
        if (records.bytes().size() > wire::kMaxChunkBytes / 8) spool_.write(std::exchange(records, {}));
      }
      timed ? records.add(wire::Window{window->start_ns, window->start_ns + window->own_length_ns(),
                                       window->waiting, window->is_long()})
            : records.add(wire::Loss{1}, wire::kSampleUntimedWindows);
      spool_.write(records);
      lock.lock();
      windows_.pop_front();
    }
  }

  const pid_t pid_ = getpid();
  const Driver driver_ = loaded_driver();
  SpoolWriter& spool_;
  // Shared by whoever uses a Context. Taken before `mutex_`.
  std::shared_mutex lifetime_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<SampleWindow>> windows_;
  std::map<CUcontext, std::unique_ptr<Context>> contexts_;
  std::map<std::pair<CUstream, uint32_t>, uint32_t> stream_numbers_;
  uint32_t numbers_given_ = 0;
};

// Whether the program launches about as fast as it can. One window may catch a burst, or a lull.
class BackToBack {
 public:
  // Returns whether that changed the answer.
  bool add_window(int64_t calls) {
    constexpr int64_t kFewestCalls = 150;
    const bool full = calls >= kFewestCalls;
    return std::exchange(last_was_full_, full) == full && std::exchange(holds_, full) != full;
  }
  bool holds() const { return holds_; }

 private:
  bool last_was_full_ = false;
  bool holds_ = false;
};

class LaunchCounter {
 public:
  explicit LaunchCounter(const wire::DriverHook& hook) : hook_(hook) {}

  // Returns whether there were any.
  bool spool_new_launches(SpoolWriter& spool) {
    const int64_t launches = hook_.launches;
    const int64_t end_ns = now_ns();
    wire::Records records;
    records.add(wire::LaunchCount{start_ns_, end_ns, launches - spooled_});
    if (launches != spooled_ && !spool.write(records)) return true;
    start_ns_ = end_ns;
    return std::exchange(spooled_, launches) != launches;
  }

 private:
  const wire::DriverHook& hook_;
  int64_t spooled_ = 0;
  int64_t start_ns_ = now_ns();
};

wire::DriverHook* find_hook(const Driver& driver) {
  void* hook = nullptr;
  if (driver.look_up != nullptr) driver.look_up(wire::kDriverHookName, &hook, 11080, 0);
  return static_cast<wire::DriverHook*>(hook);
}

}  // namespace

void sample_in_windows(SpoolWriter& spool, int64_t period_ns, const Pause& pause) {
  wire::DriverHook* hook = find_hook(loaded_driver());
  if (hook == nullptr) {
    spool.note("The program's CUDA calls could not be intercepted, so nothing was sampled.",
               "Something removed LD_AUDIT from its environment. Record without --sample.");
    return;
  }
  if (loaded_driver().function_name == nullptr)
    spool.note("This driver cannot name the kernels in a sample.",
               "Drivers from 545 on can. Record without --sample for the names.");
  inside_sampler = true;
  static auto* sampler = new Sampler(spool);
  hook->before_teardown = [] { sampler->forget_contexts(); };

  // Uneven spacing keeps the windows from falling in step with the program.
  std::minstd_rand random(now_ns());
  std::uniform_real_distribution<double> spread(0.5, 1.5);
  // It rises at once but sinks slowly, so that the spacing hardly follows what the last window held.
  int64_t usual_cost_ns = 0;
  LaunchCounter counter(*hook);
  LongWindowPlan plan;
  const auto run_window = [&](WindowLimits limits) {
    return sampler->run_window(
        *hook, [](const wire::HookedCall& call) { return sampler->observe(call); }, limits, pause);
  };
  const auto spool_finished_windows = [&] {
    static RightOfWay right_of_way;
    hook->observer = [](const wire::HookedCall& call) {
      right_of_way.give_way();
      event_creation.give_way();
      return call.forward();
    };
    right_of_way.during(200 * kMs,
                        [] { sampler->with_relaxed_capture([] { sampler->spool_finished_windows(); }); });
    hook->observer = nullptr;
  };
  BackToBack back_to_back;
  const auto announce = [&](int64_t long_window_end_ns) {
    wire::Records state;
    state.add(wire::SampleState{long_window_end_ns, back_to_back.holds()});
    spool.write(state);
  };
  for (;;) {
    // Such a program pays for the hook on every call, which leaves less for windows.
    const int64_t thrift = back_to_back.holds() ? 4 : 1;
    const int64_t usual_rest_ns =
        period_ns != 0 ? period_ns : std::min(20 * kMs + 150 * thrift * usual_cost_ns, 2'000 * kMs);
    const auto rest_ns = static_cast<int64_t>(static_cast<double>(usual_rest_ns) * spread(random));
    if (!pause(std::chrono::nanoseconds(rest_ns))) break;
    const WindowCost cost = run_window(kShortWindow);
    usual_cost_ns = std::max(cost.time_ns, usual_cost_ns - usual_cost_ns / 16);
    if (back_to_back.add_window(cost.calls)) announce(0);
    spool_finished_windows();
    plan.pass(rest_ns / thrift, counter.spool_new_launches(spool));
    if (!plan.due()) continue;

    announce(now_ns() + wire::kLongWindowNoticeNs + plan.limits().length_ns);
    if (!pause(std::chrono::nanoseconds(wire::kLongWindowNoticeNs))) break;
    counter.spool_new_launches(spool);
    plan.ended(run_window(plan.limits()).calls);
    announce(0);
    counter.spool_new_launches(spool);
  }
  spool_finished_windows();
  counter.spool_new_launches(spool);
}

}  // namespace gpudiag::inject
