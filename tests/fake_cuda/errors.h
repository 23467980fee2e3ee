// The errors that the stand-in returns. check_abi.cpp compares them with cuda.h.
#pragma once

namespace gpudiag::cuda_abi {

constexpr int kNoDevice = 100;
constexpr int kInvalidContext = 201;
constexpr int kInvalidPtx = 218;
constexpr int kUnsupportedPtxVersion = 222;

}  // namespace gpudiag::cuda_abi
