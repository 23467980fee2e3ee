// A stand-in for libcuda.so.1, with just what the link test and the idle probe call. Tests put its folder on
// LD_LIBRARY_PATH and steer it through the environment:
//
//   FAKE_CUDA_GPUS           how many (1), at the addresses that tests/fake_nvml uses
//   FAKE_CUDA_INIT           what cuInit returns; -1 hangs
//   FAKE_CUDA_PTX            the newest PTX that the driver knows, times ten (80, as driver 525 does)
//   FAKE_CUDA_SM             the cards' compute capability, times ten (50, the first Maxwell's)
//   FAKE_CUDA_BYTES_PER_S    the most that a stream copies (unlimited)
//   FAKE_CUDA_CORRUPT        h2d, d2h or peer: such copies arrive with one bit flipped
//   FAKE_CUDA_DROP           the same: such copies write nothing
//   FAKE_CUDA_FAULT_FILE     once this file exists, waiting for a stream returns the number in it; -1 hangs
//   FAKE_CUDA_LOADED_FILE    is created by the first large copy
//
// Device memory is host memory, and work is done as it is queued.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "base/clock.h"
#include "base/environment.h"
#include "errors.h"
#include "linktest/cuda_abi.h"
#include "linktest/pattern.h"

namespace gpudiag::cuda_abi {

struct OpaqueStream {
  int64_t busy_until_ns = 0;
};

namespace {

thread_local Context current_context = nullptr;

long long setting(const char* name, long long otherwise = 0) {
  return environment(name).empty() ? otherwise : std::stoll(environment(name));
}

int return_or_hang(int code) {
  while (code < 0) pause();  // NOLINT(bugprone-infinite-loop): a hang is what was asked for.
  return code;
}

void* memory_at(Address address) { return reinterpret_cast<void*>(address); }

int transfer(const char* kind, void* to, const void* from, size_t size, Stream stream) {
  if (current_context == nullptr) return kInvalidContext;
  if (const long long rate = setting("FAKE_CUDA_BYTES_PER_S"); rate > 0) {
    stream->busy_until_ns =
        std::max(stream->busy_until_ns, monotonic_ns()) + static_cast<int64_t>(size) * 1'000'000'000 / rate;
  }
  const bool data = size > sizeof(uint64_t);
  if (data && !environment("FAKE_CUDA_LOADED_FILE").empty()) {
    const std::ofstream created(environment("FAKE_CUDA_LOADED_FILE"));
  }
  if (data && environment("FAKE_CUDA_DROP") == kind) return kSuccess;
  memcpy(to, from, size);
  if (data && environment("FAKE_CUDA_CORRUPT") == kind) static_cast<char*>(to)[size / 2] ^= 4;
  return kSuccess;
}

template <typename T>
int give(T* out, T value) {
  *out = value;
  return kSuccess;
}

}  // namespace

extern "C" {

#define GPUDIAG_DECLARE(symbol, ...) int symbol(__VA_ARGS__);
GPUDIAG_CUDA_FUNCTIONS(GPUDIAG_DECLARE)

int cuInit(unsigned) { return return_or_hang(static_cast<int>(setting("FAKE_CUDA_INIT"))); }
int cuGetErrorName(int code, const char** name) {
  return give(name, code == kNoDevice                ? "CUDA_ERROR_NO_DEVICE"
                    : code == kInvalidPtx            ? "CUDA_ERROR_INVALID_PTX"
                    : code == kUnsupportedPtxVersion ? "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
                                                     : "CUDA_ERROR_UNKNOWN");
}
int cuDeviceGetCount(int* count) { return give(count, static_cast<int>(setting("FAKE_CUDA_GPUS", 1))); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int size, int) {
  snprintf(name, size, "Test <GPU> & \"co\"\x1b");
  return kSuccess;
}
int cuDeviceGetPCIBusId(char* address, int size, int device) {
  snprintf(address, size, "0000:%02X:00.0", 0xa1 + device);
  return kSuccess;
}
int cuDeviceCanAccessPeer(int* possible, int device, int) { return give(possible, device == 0 ? 1 : 0); }
int cuDevicePrimaryCtxRetain(Context* context, int device) {
  return give(context, reinterpret_cast<Context>(static_cast<intptr_t>(device) + 1));
}
int cuDevicePrimaryCtxRelease_v2(int) { return kSuccess; }
int cuCtxSetCurrent(Context context) { return give(&current_context, context); }
int cuCtxEnablePeerAccess(Context, unsigned) { return kSuccess; }
int cuModuleLoadData(Module*, const void* image) {
  int major = 0, minor = 0, target = 0;
  // NOLINTNEXTLINE(cert-err34-c): the numbers are small.
  if (sscanf(static_cast<const char*>(image), " .version %d.%d .target sm_%d", &major, &minor, &target) != 3)
    return kInvalidPtx;
  if (10 * major + minor > setting("FAKE_CUDA_PTX", 80)) return kUnsupportedPtxVersion;
  return target > setting("FAKE_CUDA_SM", 50) ? kInvalidPtx : kSuccess;
}
int cuModuleGetFunction(Function*, Module, const char*) { return kSuccess; }
int cuMemAlloc_v2(Address* address, size_t size) {
  return give(address, reinterpret_cast<Address>(calloc(size, 1)));
}
int cuMemHostAlloc(void** memory, size_t size, unsigned) { return give(memory, calloc(size, 1)); }
int cuStreamCreate(Stream* stream, unsigned) { return give(stream, new OpaqueStream); }

int cuStreamSynchronize(Stream stream) {
  if (const int64_t left_ns = stream->busy_until_ns - monotonic_ns(); left_ns > 0) usleep(left_ns / 1000);
  int code = kSuccess;
  if (const std::string path = environment("FAKE_CUDA_FAULT_FILE"); !path.empty())
    std::ifstream(path) >> code;
  return return_or_hang(code);
}

int cuMemsetD8Async(Address at, unsigned char value, size_t size, Stream) {
  memset(memory_at(at), value, size);
  return kSuccess;
}
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t size, Stream stream) {
  return transfer("h2d", memory_at(to), from, size, stream);
}
int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t size, Stream stream) {
  return transfer("d2h", to, memory_at(from), size, stream);
}
int cuMemcpyPeerAsync(Address to, Context, Address from, Context, size_t size, Stream stream) {
  return transfer("peer", memory_at(to), memory_at(from), size, stream);
}

int cuLaunchKernel(Function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, Stream, void** parameters, void**) {
  if (current_context == nullptr) return kInvalidContext;
  if (parameters == nullptr) return kSuccess;
  const auto parameter = [&](int index) { return *static_cast<uint64_t*>(parameters[index]); };
  const std::span words(static_cast<uint64_t*>(memory_at(parameter(0))),
                        std::min(parameter(1), uint64_t{blocks} * threads));
  if (auto* wrong = static_cast<int64_t*>(memory_at(parameter(3)))) {
    const uint64_t seed = parameter(2);
    for (size_t i = 0; i < words.size(); ++i) *wrong += words[i] != linktest::pattern_word(seed, i) ? 1 : 0;
  } else {
    linktest::fill_pattern(words, parameter(2));
  }
  return kSuccess;
}

}  // extern "C"

}  // namespace gpudiag::cuda_abi
