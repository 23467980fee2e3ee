// A tiny kernel, launched and waited for, with causes of delay planted around it.
#include <sched.h>

#include <utility>
#include <vector>

#include "workload.h"

namespace {

constexpr int kColdKernels = 200;

template <int N>
__global__ void tiny_cold(int* never) {
  if (never != nullptr) *never = N;
}

template <int... N>
std::vector<void (*)(int*)> cold_kernels(std::integer_sequence<int, N...> /*numbers*/) {
  return {tiny_cold<N>...};
}

// Runs `step` again and again on other threads, until destroyed.
class Background {
 public:
  template <typename Step>
  Background(int64_t count, Step step) {
    for (int64_t i = 0; i < count; ++i) {
      threads_.emplace_back([this, step] {
        while (!stopping_) step();
      });
    }
  }
  ~Background() {
    stopping_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> threads_;
};

// Keeps this thread, and those that it starts meanwhile, on one core. A negative number changes nothing.
class OnCore {
 public:
  explicit OnCore(int64_t core) {
    sched_getaffinity(0, sizeof allowed_, &allowed_);
    if (core < 0) return;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
  }
  ~OnCore() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_{};
};

void round_trips(const char* range, int64_t count, cudaStream_t stream) {
  const Measured measured(range);
  for (int64_t i = 0; i < count; ++i) {
    launch_tiny(stream);
    CHECK(cudaStreamSynchronize(stream));
  }
}

}  // namespace

void run_rounds(const Settings& settings) {
  const int64_t count = settings.number("count", 2000);
  const int64_t behind_us = settings.number("behind_us");
  const int64_t event_us = settings.number("event_us");
  const int64_t busy_us = settings.number("busy_us");
  const size_t upload_bytes = settings.number("upload_kib") << 10;
  const int64_t cold_every = settings.number("cold_every");
  const size_t registered_bytes = settings.number("register_kib") << 10;

  const cudaStream_t stream = new_stream();
  const cudaStream_t other = new_stream();
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  std::vector<char> pageable(std::max(upload_bytes, registered_bytes) + 1);
  void* host = settings.number("pageable") != 0 ? pageable.data() : pinned_memory(upload_bytes + 1);
  void* device = device_memory(upload_bytes + 1);
  const auto cold = cold_kernels(std::make_integer_sequence<int, kColdKernels>());
  if (settings.number("turns") == 0) warm_up(stream);  // Else it was done before the first turn.
  const LinkLoad load(settings.text("copy"), settings.number("duty", 100));

  // Registering memory holds a lock that launches need.
  const Background locker(registered_bytes != 0 ? 1 : 0, [&] {
    CHECK(cudaHostRegister(pageable.data(), registered_bytes, cudaHostRegisterDefault));
    CHECK(cudaHostUnregister(pageable.data()));
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
  const OnCore pinned(settings.number("core", settings.number("hogs") != 0 ? sched_getcpu() : -1));
  const Background hogs(settings.number("hogs"), [] {});

  const Measured measured("rounds");
  for (int64_t i = 0; i < count; ++i) {
    if (busy_us != 0) launch_fill(other, busy_us);
    if (event_us != 0) {
      launch_spin(other, event_us);
      CHECK(cudaEventRecord(event, other));
      CHECK(cudaStreamWaitEvent(stream, event));
    }
    if (upload_bytes != 0) copy(device, host, upload_bytes, cudaMemcpyHostToDevice, stream);
    if (behind_us != 0) launch_spin(stream, behind_us);
    if (cold_every != 0 && i % cold_every == 0) {
      cold[i / cold_every % kColdKernels]<<<1, 32, 0, stream>>>(nullptr);
      ++truth.kernels;
    } else {
      launch_tiny(stream);
    }
    CHECK(cudaStreamSynchronize(stream));
    if (busy_us != 0) CHECK(cudaStreamSynchronize(other));
  }
}

void run_demo(const Settings& settings) {
  const int64_t count = settings.number("count", 12000);
  const cudaStream_t stream = new_stream();
  LinkLoad::prepare();
  warm_up(stream);
  round_trips("serve: link idle", count / 4, stream);
  {
    const LinkLoad load("h2d", 100);
    round_trips("serve: while weights upload", count, stream);
  }
  const LinkLoad load("d2h", 100);
  round_trips("serve: while a checkpoint downloads", count, stream);
}
