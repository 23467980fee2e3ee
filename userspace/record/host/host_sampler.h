// Records what the host does in a program's CUDA processes, as the capture's host spans. It samples on a
// thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "model/capture_index.h"
#include "record/host/process_sampler.h"

namespace gpudiag {

class HostSampler {
 public:
  // Only `program` and its descendants are ever looked at, whatever a capture names.
  HostSampler(pid_t program, int64_t origin_ns, SamplingPace pace)
      : program_(program), origin_ns_(origin_ns), pace_(pace), thread_([this] { run(); }) {}
  ~HostSampler() { stop(); }

  // Begins to watch the capture's new processes and the threads that made its calls, and adds what was seen.
  void drain(Capture& capture, CaptureIndex& index);

  void set_tempo(Tempo tempo) { tempo_ = tempo; }

  // One more drain() gets the rest.
  void stop();

 private:
  void run();
  void hand_over(ProcessId process, HostSamples& samples);
  void report_torn(Capture& capture);

  struct Request {
    ProcessId process;
    pid_t pid;
    pid_t tid;
  };

  const pid_t program_;
  const int64_t origin_ns_;
  const SamplingPace pace_;
  std::vector<bool> is_ours_;    // By process.
  std::vector<bool> requested_;  // By thread.
  HostFrames frames_;            // Only the sampling thread adds to it.

  int64_t stacks_ = 0;
  int64_t torn_ = 0;

  std::atomic<Tempo> tempo_ = Tempo::kUsual;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::vector<Request> requests_;
  std::map<ProcessId, HostSamples> seen_;

  std::thread thread_;
};

}  // namespace gpudiag
