// Samples what the threads of one process do. It works on any process whose memory we may read.
#pragma once

#include <random>

#include "base/units.h"
#include "model/capture.h"
#include "probe/thread_state.h"
#include "record/host/native_frames.h"
#include "record/host/python_threads.h"
#include "record/tempo.h"

namespace gpudiag {

constexpr int64_t kHurriedPeriodNs = kMillisecond;

// Samples come less often while they make more spans than this allows, so that a long run stays small.
struct SamplingPace {
  int64_t shortest_period_ns = 0;
  int64_t spans_per_s = 0;
  int64_t spare_spans = 0;  // These may be used up first.
};

// Chooses when to sample. Waits vary at random, so that samples cannot fall in step with the program.
class SampleClock {
 public:
  explicit SampleClock(SamplingPace pace)
      : pace_(pace), period_ns_(pace.shortest_period_ns), spare_spans_(pace.spare_spans) {}

  // The time until the next sample, after one that made `spans`.
  int64_t next_wait_ns(int64_t now_ns, int64_t spans);

  void set_tempo(Tempo tempo) { tempo_ = tempo; }
  int64_t period_ns() const;
  int64_t longest_wait_ns() const { return period_ns() * 3 / 2; }

 private:
  SamplingPace pace_;
  int64_t period_ns_;
  int64_t spare_spans_;
  Tempo tempo_ = Tempo::kUsual;
  std::optional<int64_t> second_began_ns_;
  int64_t spans_this_second_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

struct HostSamples {
  std::vector<SampledSpan> spans;
  std::vector<Note> notes;
  int64_t stacks = 0;  // Of Python that were tried, and how many of those kept changing.
  int64_t torn = 0;
};

class ProcessSampler {
 public:
  // Keeps a reference to `frames`, to which the spans refer. The main thread is watched from the start.
  ProcessSampler(pid_t pid, SamplingPace pace, HostFrames& frames)
      : pid_(pid), clock_(pace), frames_(frames) {}

  // Other threads are sampled only while they hold the GIL.
  void watch(pid_t tid);

  // Samples each thread once. Returns when to do so again, or nothing if there is no more to see.
  std::optional<int64_t> sample(HostSamples& samples, Tempo tempo = Tempo::kUsual);
  // Ends the open spans.
  void finish(HostSamples& samples);

 private:
  struct SampledThread {
    ThreadState state;
    SpanBuilder spans;
    bool watched = false;
    std::optional<Result<RunningSnapshots>> snapshots;
    HostStack native_stack;  // The last that was seen.
  };

  bool start(HostSamples& samples);
  SampledThread* add_thread(pid_t tid);
  // Whether the thread is still there.
  bool sample_thread(pid_t tid, SampledThread& thread, HostSamples& samples);
  void sample_python(pid_t tid, SampledThread& thread, const std::optional<ThreadSleep>& sleep,
                     HostSamples& samples);
  void sample_native(pid_t tid, SampledThread& thread, const std::optional<ThreadSleep>& sleep,
                     HostSamples& samples);

  const pid_t pid_;
  SampleClock clock_;
  HostFrames& frames_;
  std::optional<ProcessImage> image_;
  std::optional<PythonThreads> python_;
  std::optional<NativeFrames> native_;
  std::map<pid_t, SampledThread> threads_;
};

}  // namespace gpudiag
