// Plain CUDA programs, with the command line and the loop of loop.py. Each function starts one up and
// returns its step.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

using Step = std::function<void(int)>;

constexpr int kThreads = 256;
constexpr int kRow = 2048;
constexpr size_t kMi = 1 << 20;

static void require(bool ok, const char* what) {
  if (ok) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

static void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

__device__ size_t thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void diffuse(const float* in, float* out, size_t count) {
  const size_t i = thread_index();
  if (i >= kRow && i + kRow < count) out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - kRow] + in[i + kRow]);
}

__global__ void react(const float* in, float* out, int rounds) {
  float x = in[thread_index()];
  for (int round = 0; round < rounds; ++round) x += 0.01f * x * (1 - x);
  out[thread_index()] = x;
}

__global__ void calibrate(const float* gains, float* samples) {
  samples[thread_index()] *= gains[thread_index()];
}

__global__ void add_up(const float* in, float* total) {
  float x = in[thread_index()];
  for (int lanes = 16; lanes > 0; lanes /= 2) x += __shfl_down_sync(~0u, x, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(total, x);
}

static float* on_device(size_t count) {
  float* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(float)));
  return data;
}

static float* pinned(size_t count) {
  float* data = nullptr;
  check(cudaHostAlloc(&data, count * sizeof(float), cudaHostAllocMapped));
  std::fill_n(data, count, 0.5f);
  return data;
}

static float* uploaded(size_t count) {
  float* data = on_device(count);
  check(cudaMemcpy(data, std::vector<float>(count, 0.5f).data(), count * sizeof(float), cudaMemcpyDefault));
  return data;
}

static void copy(float* to, const float* from, size_t count, cudaStream_t stream = nullptr) {
  check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDefault, stream));
}

struct Field {
  size_t count;
  float* now = uploaded(count);
  float* next = uploaded(count);
  float* total = uploaded(1);

  unsigned blocks() const { return count / kThreads; }
  void spread(const float* in, float* out) const { diffuse<<<blocks(), kThreads>>>(in, out, count); }
  void measure() const { add_up<<<64, kThreads>>>(now, total); }
  void advance(int rounds) const {
    spread(now, next);
    react<<<blocks(), kThreads>>>(next, now, rounds);
  }
};

static Step filter_frames(bool fixed) {
  const Field field{64 * kMi};
  const std::array kept{on_device(field.count), on_device(field.count)};
  return [=](int) {
    const auto scratch = fixed ? kept : std::array{on_device(field.count), on_device(field.count)};
    field.spread(field.now, scratch[0]);
    field.spread(scratch[0], scratch[1]);
    react<<<field.blocks(), kThreads>>>(scratch[1], field.now, 200);
    if (fixed) return;
    for (float* buffer : scratch) check(cudaFree(buffer));
  };
}

static Step simulate_checked(bool fixed) {
  const Field field{3 * kMi};
  return [=](int) {
    const auto launched = [=] { check(fixed ? cudaGetLastError() : cudaDeviceSynchronize()); };
    for (int substep = 0; substep < 40; ++substep) {
      field.spread(field.now, field.next);
      launched();
      react<<<field.blocks(), kThreads>>>(field.next, field.now, 40);
      launched();
    }
    field.measure();
    launched();
  };
}

static Step simulate_large(bool) {
  const Field field{64 * kMi};
  return [=](int) {
    for (int substep = 0; substep < 6; ++substep) field.advance(100);
    field.measure();
    float total = 0;
    check(cudaMemcpy(&total, field.total, sizeof total, cudaMemcpyDeviceToHost));
    require(total >= 0, "the simulation is stable");
  };
}

static Step ingest_records(bool fixed) {
  constexpr size_t kRecords = 256, kLength = 512;
  const Field field{32 * kMi};
  const float* records = pinned(kRecords * kLength);
  return [=](int) {
    const size_t length = fixed ? kRecords * kLength : kLength;
    for (size_t at = 0; at < kRecords * kLength; at += length) copy(field.now + at, records + at, length);
    field.advance(400);
    field.measure();
  };
}

static Step calibrate_samples(bool fixed) {
  const Field field{32 * kMi};
  const float* gains = fixed ? uploaded(field.count) : pinned(field.count);
  return [=](int) {
    calibrate<<<field.blocks(), kThreads>>>(gains, field.now);
    field.advance(600);
    field.measure();
  };
}

static Step stream_frames(bool fixed) {
  const Field field{32 * kMi};
  const float* frame = pinned(field.count);
  const std::array slots{on_device(field.count), on_device(field.count)};
  cudaStream_t uploads = nullptr;
  if (fixed) check(cudaStreamCreateWithFlags(&uploads, cudaStreamNonBlocking));
  std::array<cudaEvent_t, 2> filled, used;
  for (cudaEvent_t* event : {&filled[0], &filled[1], &used[0], &used[1]})
    check(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
  return [=](int number) {
    const int slot = number % 2;
    if (fixed) check(cudaStreamWaitEvent(uploads, used[slot]));
    copy(slots[slot], frame, field.count, uploads);
    if (fixed) check(cudaEventRecord(filled[slot], uploads));
    if (fixed) check(cudaStreamWaitEvent(nullptr, filled[slot]));
    field.spread(slots[slot], field.now);
    if (fixed) check(cudaEventRecord(used[slot]));
    field.advance(1600);
  };
}

// Stands in for a remote store: answers a request for N jobs after 6 ms, whatever N is.
static void serve_jobs(int socket) {
  for (int count = 0; read(socket, &count, sizeof count) == sizeof count;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(6));
    const std::vector<int> jobs(count, 700);
    require(write(socket, jobs.data(), count * sizeof(int)) > 0, "write");
  }
}

static Step work_off_jobs(bool fixed) {
  const Field field{32 * kMi};
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "socketpair");
  std::thread(serve_jobs, ends[1]).detach();
  return [=, store = ends[0], jobs = std::vector<int>()](int) mutable {
    if (jobs.empty()) {
      const int count = fixed ? 10 : 1;
      jobs.resize(count);
      require(write(store, &count, sizeof count) > 0, "write");
      require(read(store, jobs.data(), count * sizeof(int)) > 0, "read");
    }
    field.advance(jobs.back());
    field.measure();
    jobs.pop_back();
  };
}

int main(int argc, char** argv) {
  const std::map<std::string, Step (*)(bool)> programs{
      {"filter_frames", filter_frames},         {"simulate_checked", simulate_checked},
      {"simulate_large", simulate_large},       {"ingest_records", ingest_records},
      {"calibrate_samples", calibrate_samples}, {"stream_frames", stream_frames},
      {"work_off_jobs", work_off_jobs}};
  require(argc >= 4 && programs.count(argv[1]) && std::atoi(argv[2]) > 0,
          "usage: with_cuda PROGRAM STEPS mistaken|fixed|healthy [--turns] [--seconds S]");
  const int steps = std::atoi(argv[2]);
  const bool turns = argc > 4 && std::string(argv[4]) == "--turns";
  const std::chrono::duration<double> more(
      std::string(argv[argc - 2]) == "--seconds" ? std::atof(argv[argc - 1]) : 0);
  const Step step = programs.at(argv[1])(std::string(argv[3]) != "mistaken");
  const auto run = [&](int count) {
    for (int number = 0; number < count; ++number) step(number);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return std::chrono::steady_clock::now();
  };

  run(3);
  if (turns) {
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
  }
  const auto start = run(steps / 4);
  const std::chrono::nanoseconds elapsed = run(steps) - start;
  std::printf("{\"step_ns\": %lld, \"steps\": %d}\n", static_cast<long long>(elapsed.count()) / steps, steps);
  std::fflush(stdout);
  for (int number = 0; std::chrono::steady_clock::now() < start + elapsed + more; ++number) step(number);
  run(0);
  if (turns) std::puts("done");
  std::fflush(stdout);
  while (turns && std::getchar() != EOF) continue;
}
