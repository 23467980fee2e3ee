// Compiles only if linktest/cuda_abi.h agrees with NVIDIA's cuda.h. tests/cli/test_linktest.py runs the
// compiler.
#include <cuda.h>

#include <type_traits>

#include "errors.h"
#include "linktest/cuda_abi.h"

namespace gpudiag::cuda_abi {

static_assert(kSuccess == CUDA_SUCCESS && kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kNoDevice == CUDA_ERROR_NO_DEVICE && kInvalidContext == CUDA_ERROR_INVALID_CONTEXT);
static_assert(kInvalidPtx == CUDA_ERROR_INVALID_PTX &&
              kUnsupportedPtxVersion == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);

// Our name for each of NVIDIA's types.
template <typename T>
struct Ours : std::type_identity<T> {};
template <typename T>
struct Ours<T*> : std::type_identity<typename Ours<T>::type*> {};
template <>
struct Ours<CUresult> : std::type_identity<int> {};
template <>
struct Ours<CUcontext> : std::type_identity<Context> {};
template <>
struct Ours<CUmodule> : std::type_identity<Module> {};
template <>
struct Ours<CUfunction> : std::type_identity<Function> {};
template <>
struct Ours<CUstream> : std::type_identity<Stream> {};
template <typename... Arguments>
struct Ours<CUresult(Arguments...)> : std::type_identity<int(typename Ours<Arguments>::type...)> {};

#define GPUDIAG_COMPARE(symbol, ...) \
  static_assert(std::is_same_v<Ours<decltype(::symbol)>::type, int(__VA_ARGS__)>, #symbol);
GPUDIAG_CUDA_FUNCTIONS(GPUDIAG_COMPARE)

}  // namespace gpudiag::cuda_abi
