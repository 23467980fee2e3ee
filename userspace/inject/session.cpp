// SPDX-License-Identifier: MIT

#include <pthread.h>
#include <unistd.h>

#include <fcntl.h>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <utility>

#include <sys/file.h>
#include "inject/nvtx.h"
#include "inject/sampling.h"
#include "inject/tracer.h"

namespace gpudiag::inject {
namespace {

using namespace std::chrono_literals;

// About what a crash loses.
constexpr auto kFlushPeriod = 100ms;

class Session;
std::atomic<Session*> current_session = nullptr;
void finish_at_exit();

// Owns the background thread. Never destroyed: CUPTI may call back until the process is gone.
class Session {
 public:
  Session(const char* folder, Settings settings)
      : folder_(folder), settings_(settings), spool_(folder, !settings_.sample) {}

  void start() {
    if (!spool_.usable()) return;
    if (!settings_.attached()) {
      current_session = this;
      if (!settings_.sample) start_tracing();
    }

    // The program's signals must never be delivered to our thread.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread{};
    const auto body = [](void* session) -> void* {
      pthread_setname_np(pthread_self(), "gpudiag");
      static_cast<Session*>(session)->run();
      return nullptr;
    };
    const std::lock_guard lock(mutex_);
    running_ = pthread_create(&thread, nullptr, body, this) == 0;
    if (running_) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void finish() {
    // A forked child inherits the exit handler but not CUPTI's threads, and would wait for them for ever.
    if (getpid() != pid_) return;
    std::unique_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_all();
    wake_.wait(lock, [&] { return !running_; });
    lock.unlock();
    end();
  }

 private:
  void start_tracing() {
    cupti_ = load_cupti();
    if (!cupti_) {
      spool_.note(
          "NVIDIA's tracing library, libcupti.so (CUDA 11.8 or later), was not found, so no GPU work was "
          "recorded.",
          "Install the CUDA toolkit's CUPTI, or set GPUDIAG_CUPTI to the library's path. record --sample "
          "works without it.");
      return;
    }
    auto tracer = std::make_unique<Tracer>(*cupti_, spool_, settings_);
    if (tracer->attach()) tracer_ = tracer.release();
  }

  // Whether to go on.
  bool pause(std::chrono::nanoseconds time) {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, time, [&] { return stopping_; });
  }

  void flush(bool forced) {
    if (tracer_) tracer_->flush(forced);
    spool_.write(take_nvtx_records());
  }

  void end() {
    if (ended_.test_and_set()) return;
    flush(true);
    wire::Records end;
    end.add(wire::End{});
    spool_.write(end);
  }

  void record() {
    wire::Records devices;
    while (devices.count() == 0 && pause(10ms)) describe_devices(devices);
    spool_.write(devices);
    if (settings_.sample) {
      sample_in_windows(spool_, settings_.sample_period_ns, [&](auto time) { return pause(time); });
      return;
    }
    while (pause(kFlushPeriod)) flush(false);
  }

  // The lock goes with the collector, however that ends.
  bool collector_wants_more() const {
    const int fd = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return false;
    const bool held = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(fd);
    return held;
  }

  // One whose collector has just died is still on its way out.
  bool await_turn() {
    for (const int64_t end_ns = now_ns() + 3'000 * kMs; now_ns() < end_ns; pause(10ms)) {
      if (Session* none = nullptr; current_session.compare_exchange_strong(none, this)) return true;
    }
    spool_.note("Another gpudiag is recording this process, so no GPU work was recorded.",
                "Wait for it to end.");
    return false;
  }

  void record_attached() {
    if (!await_turn()) return end();
    if (collector_wants_more()) start_tracing();
    // Loading CUPTI added exit handlers, and ours must run before them.
    if (static bool registered = false; tracer_ && !std::exchange(registered, true)) atexit(finish_at_exit);
    wire::Records devices;
    describe_devices(devices);
    spool_.write(devices);
    const int64_t end_ns = now_ns() + settings_.attached_for_ns;
    while (tracer_ && now_ns() < end_ns && collector_wants_more()) {
      if (!pause(
              std::min<std::chrono::nanoseconds>(kFlushPeriod, std::chrono::nanoseconds(end_ns - now_ns()))))
        return;
      flush(false);
    }
    if (tracer_) std::exchange(tracer_, nullptr)->detach();
    end();
    current_session = nullptr;
  }

  void run() {
    settings_.attached() ? record_attached() : record();
    const std::lock_guard lock(mutex_);
    running_ = false;
    wake_.notify_all();
  }

  const pid_t pid_ = getpid();
  const std::string folder_;
  const Settings settings_;
  SpoolWriter spool_;
  std::optional<Cupti> cupti_;
  Tracer* tracer_ = nullptr;
  std::atomic_flag ended_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool running_ = false;
  bool stopping_ = false;
};

void finish_at_exit() {
  if (Session* session = current_session) session->finish();
}

void start_session(const char* folder, Settings settings) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks)
  (new Session(folder, settings))->start();
  if (static std::atomic_flag registered; !registered.test_and_set()) atexit(finish_at_exit);
}

}  // namespace
}  // namespace gpudiag::inject

// The CUDA driver calls this as it starts, in the library that CUDA_INJECTION64_PATH names. It does nothing
// outside `gpudiag record`.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  using namespace gpudiag;
  const char* folder = getenv(wire::kSpoolFolderVariable);
  if (static std::atomic_flag started; folder != nullptr && !started.test_and_set())
    inject::start_session(folder, inject::Settings::from_environment());
  return 1;
}

// See wire::kAttachFunction. It runs on a thread that is borrowed from the driver, so it calls no CUDA.
extern "C" __attribute__((visibility("default"))) void gpudiag_attach(const char* folder,
                                                                      int64_t duration_ns) {
  gpudiag::inject::start_session(folder, {.attached_for_ns = std::max<int64_t>(duration_ns, 1)});
}
