// Busy threads that check every result, until the input ends. With "graph", one of them replays a graph.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

constexpr int kValues = 256;
constexpr int kRounds = 50;

__host__ __device__ unsigned next(unsigned value) { return value * 1664525U + 1013904223U; }

__global__ void advance(unsigned* values) { values[threadIdx.x] = next(values[threadIdx.x]); }

static void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(result));
  std::_Exit(1);
}

static cudaGraphExec_t capture(cudaStream_t stream, unsigned* values) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  for (int round = 0; round < kRounds; ++round) advance<<<1, kValues, 0, stream>>>(values);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

static void work(int number, bool replays, const std::atomic<bool>& stop) {
  cudaStream_t stream = nullptr;
  unsigned* values = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&values, kValues * sizeof(unsigned)));
  cudaGraphExec_t graph = replays ? capture(stream, values) : nullptr;
  for (std::vector<unsigned> expected(kValues, number), found(kValues); !stop;) {
    check(cudaMemcpyAsync(values, expected.data(), kValues * sizeof(unsigned), cudaMemcpyDefault, stream));
    if (replays) check(cudaGraphLaunch(graph, stream));
    for (int round = 0; round < kRounds; ++round) {
      if (!replays) advance<<<1, kValues, 0, stream>>>(values);
      for (unsigned& value : expected) value = next(value);
    }
    while (number % 2 == 1 && cudaStreamQuery(stream) == cudaErrorNotReady) continue;
    check(cudaMemcpyAsync(found.data(), values, kValues * sizeof(unsigned), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
    if (found != expected) check(cudaErrorAssert);
  }
}

int main(int argc, char** argv) {
  const bool graph = argc > 2 && std::string(argv[2]) == "graph";
  check(cudaFree(nullptr));
  std::atomic<bool> stop = false;
  std::vector<std::thread> threads;
  for (int number = 0; argc > 1 && number < std::atoi(argv[1]); ++number)
    threads.emplace_back(work, number, graph && number == 0, std::cref(stop));
  std::puts("ready");
  std::fflush(stdout);
  while (std::getchar() != EOF) continue;
  stop = true;
  for (std::thread& thread : threads) thread.join();
  std::puts("all right");
}
