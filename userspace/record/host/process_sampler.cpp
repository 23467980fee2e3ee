#include "record/host/process_sampler.h"

#include "base/clock.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// Half as much again, and a delay of ours, fit HostSpan::sample_gap_us.
constexpr int64_t kLongestPeriodNs = 30 * kMillisecond;
constexpr size_t kMostSampledThreads = 64;

void note_once(HostSamples& samples, Note note) {
  if (std::ranges::count(samples.notes, note) == 0) samples.notes.push_back(std::move(note));
}

}  // namespace

int64_t SampleClock::period_ns() const {
  return tempo_ == Tempo::kHurried ? kHurriedPeriodNs
         : tempo_ == Tempo::kEased ? kLongestPeriodNs
                                   : period_ns_;
}

int64_t SampleClock::next_wait_ns(int64_t now_ns, int64_t spans) {
  spans_this_second_ += tempo_ == Tempo::kHurried ? 0 : spans;
  if (!second_began_ns_) second_began_ns_ = now_ns;
  if (now_ns - *second_began_ns_ >= kSecond) {
    second_began_ns_ = now_ns;
    const int64_t used = std::exchange(spans_this_second_, 0);
    spare_spans_ = std::clamp<int64_t>(spare_spans_ + pace_.spans_per_s - used, 0, pace_.spare_spans);
    if (spare_spans_ == 0 && used > pace_.spans_per_s)
      period_ns_ = std::min(2 * period_ns_, kLongestPeriodNs);
    if (2 * used < pace_.spans_per_s) period_ns_ = std::max(period_ns_ / 2, pace_.shortest_period_ns);
  }
  return std::uniform_int_distribution<int64_t>(period_ns() / 2, period_ns() * 5 / 4)(random_);
}

ProcessSampler::SampledThread* ProcessSampler::add_thread(pid_t tid) {
  if (const auto known = threads_.find(tid); known != threads_.end()) return &known->second;
  if (threads_.size() >= kMostSampledThreads) return nullptr;
  Result<ThreadState> state = ThreadState::open(pid_, tid);
  if (!state) return nullptr;
  return &threads_.emplace(tid, SampledThread{*std::move(state), SpanBuilder(tid)}).first->second;
}

void ProcessSampler::watch(pid_t tid) {
  if (SampledThread* thread = add_thread(tid)) thread->watched = true;
}

bool ProcessSampler::start(HostSamples& samples) {
  if (!may_read_memory(pid_) || !ThreadState::open(pid_, pid_).and_then(&ThreadState::sleep)) {
    // The process may have ended meanwhile.
    if (!may_read_memory(pid_) && errno == ESRCH) return false;
    note_once(samples,
              {"The host was not sampled, because the system does not let gpudiag look into the program.",
               "That needs the right to trace it: kernel.yama.ptrace_scope at most 1, no set-user-ID "
               "program, and in a container perhaps --cap-add SYS_PTRACE."});
    return false;
  }
  watch(pid_);
  image_.emplace(pid_);
  const std::map<std::string, uint64_t> symbols = image_->symbols("libpython", "Py");
  const auto symbol = [&](const char* name) { return symbols.contains(name) ? symbols.at(name) : 0; };
  const auto read = [pid = pid_](uint64_t address, void* into, size_t size) {
    return read_process_memory(pid, address, into, size) == size;
  };
  const uint64_t runtime = symbol("_PyRuntime");
  if (auto reader = wire::PythonFrames::find(symbol, read); reader && runtime != 0) {
    python_.emplace(pid_, runtime, *std::move(reader), frames_);
    return true;
  }
  if (runtime != 0)
    note_once(samples,
              {"The host's samples have no Python frames, because this Python's layout is unknown.",
               "They need a release of CPython 3.9 to 3.14 that is not a debug or free-threaded build."});
  native_.emplace(*image_, frames_);
  return true;
}

void ProcessSampler::sample_python(pid_t tid, SampledThread& thread, const std::optional<ThreadSleep>& sleep,
                                   HostSamples& samples) {
  std::optional<HostStack> stack = python_->stack_of(tid);
  const int64_t now_ns = monotonic_ns();
  ++samples.stacks;
  if (!stack) return void(++samples.torn);
  // A thread outside Python, such as PyTorch's for the backward pass, sleeps until it is given work.
  if (!stack->empty()) {
    if (python_->is_collecting() && python_->gil_holder() == tid)
      stack->push_back(frames_.intern({.name = "Python GC"}));
    if (sleep && sleep->on_futex() && python_->is_part_of_gil(sleep->first_argument)) {
      stack->push_back(frames_.intern({.name = "Waiting for GIL"}));
    } else if (sleep) {
      stack->push_back(frames_.intern({.kind = HostSpanKind::kSystemCall, .name = sleep->name()}));
    }
  }
  thread.spans.add(now_ns, *stack, clock_.longest_wait_ns(), samples.spans);
}

void ProcessSampler::sample_native(pid_t tid, SampledThread& thread, const std::optional<ThreadSleep>& sleep,
                                   HostSamples& samples) {
  const int64_t now_ns = monotonic_ns();
  const int64_t gap_ns = clock_.longest_wait_ns();
  // The kernel's period is fixed, so it is kept from being a round number.
  const int64_t period_ns = clock_.period_ns() / 1000 * 941;
  if (!thread.snapshots) {
    thread.snapshots = RunningSnapshots::open(tid, period_ns);
    if (!*thread.snapshots && thread.state.sleep())
      note_once(
          samples,
          {"Native stacks were sampled only while a thread slept: " + thread.snapshots->error().message + ".",
           "Running threads need kernel.perf_event_paranoid at most 2, and in a container perhaps "
           "--cap-add PERFMON."});
  }
  if (Result<RunningSnapshots>& snapshots = *thread.snapshots) {
    snapshots->set_period(period_ns);
    if (const std::optional<ThreadSnapshot> running = snapshots->newest()) {
      thread.native_stack = native_->stack_of(*running);
      thread.spans.add(running->time_ns, thread.native_stack, gap_ns, samples.spans);
    }
    // If the next does not come, the thread is where it was: it runs in the kernel, or waits for a CPU.
    if (!sleep && now_ns - thread.spans.last_ns() >= 2 * gap_ns)
      thread.spans.add(now_ns, thread.native_stack, gap_ns, samples.spans);
  } else if (!sleep) {
    thread.spans.add(now_ns, {}, gap_ns, samples.spans);
  }
  if (!sleep) return;

  ThreadSnapshot asleep{now_ns, sleep->instruction, sleep->stack_pointer};
  asleep.stack.resize(ThreadSnapshot::kStackBytes);
  asleep.stack.resize(
      read_process_memory(pid_, sleep->stack_pointer, asleep.stack.data(), asleep.stack.size()));
  // If it woke meanwhile, the copy may be of anything.
  if (thread.state.sleep().value_or(std::nullopt) != sleep) return;
  HostStack stack = thread.native_stack = asleep.stack.empty() ? HostStack() : native_->stack_of(asleep);
  stack.push_back(frames_.intern({.kind = HostSpanKind::kSystemCall, .name = sleep->name()}));
  thread.spans.add(now_ns, stack, gap_ns, samples.spans);
}

bool ProcessSampler::sample_thread(pid_t tid, SampledThread& thread, HostSamples& samples) {
  const int64_t now_ns = monotonic_ns();
  const bool wanted = thread.watched || (python_ && python_->gil_holder() == tid);
  const Result<std::optional<ThreadSleep>> sleep = wanted ? thread.state.sleep() : std::nullopt;
  if (!wanted || !sleep) {
    thread.spans.add(now_ns, {}, clock_.longest_wait_ns(), samples.spans);
    return false;
  }
  python_ ? sample_python(tid, thread, *sleep, samples) : sample_native(tid, thread, *sleep, samples);
  return true;
}

std::optional<int64_t> ProcessSampler::sample(HostSamples& samples, Tempo tempo) {
  if (!image_ && !start(samples)) return std::nullopt;
  clock_.set_tempo(tempo);
  const int64_t now_ns = monotonic_ns();
  const int64_t spans_before = std::ssize(samples.spans);
  if (python_) {
    python_->look(now_ns);
    if (python_->gil_holder() != 0) add_thread(python_->gil_holder());
  }
  for (auto thread = threads_.begin(); thread != threads_.end();)
    thread =
        sample_thread(thread->first, thread->second, samples) ? std::next(thread) : threads_.erase(thread);
  if (threads_.empty()) return std::nullopt;
  return now_ns + clock_.next_wait_ns(now_ns, std::ssize(samples.spans) - spans_before);
}

void ProcessSampler::finish(HostSamples& samples) {
  for (auto& [tid, thread] : threads_)
    thread.spans.add(monotonic_ns(), {}, clock_.longest_wait_ns(), samples.spans);
}

}  // namespace gpudiag
