// SPDX-License-Identifier: MIT
#include "inject/sampled_calls.h"

#include <unistd.h>

#include <algorithm>

namespace gpudiag::inject {
namespace {

using wire::TimedKind;
using wire::Word;

constexpr int kAbsent = -1;

// Positions of arguments. A copy or memset has a stream only in its asynchronous form.
struct Signature {
  std::string_view name;
  TimedKind kind;
  int stream = kAbsent;
  int size = kAbsent;
  int64_t unit_bytes = 1;
  int event = kAbsent;
};

constexpr Signature kSignatures[] = {
    {"cuLaunchKernel", TimedKind::kKernel, 8},
    {"cuLaunchKernelEx", TimedKind::kKernel},
    {"cuLaunchCooperativeKernel", TimedKind::kKernel, 8},
    {"cuGraphLaunch", TimedKind::kGraph, 1},
    {"cuMemcpy", TimedKind::kCopy, 3, 2},
    {"cuMemcpyHtoD", TimedKind::kCopy, 3, 2},
    {"cuMemcpyDtoH", TimedKind::kCopy, 3, 2},
    {"cuMemcpyDtoD", TimedKind::kCopy, 3, 2},
    {"cuMemcpyPeer", TimedKind::kCopy, 5, 4},
    {"cuMemcpy2D", TimedKind::kCopy, 1},
    {"cuMemcpy3D", TimedKind::kCopy, 1},
    {"cuMemsetD8", TimedKind::kMemset, 3, 2},
    {"cuMemsetD16", TimedKind::kMemset, 3, 2, 2},
    {"cuMemsetD32", TimedKind::kMemset, 3, 2, 4},
    {"cuEventRecord", TimedKind::kEventRecord, 1, kAbsent, 1, 0},
    {"cuEventRecordWithFlags", TimedKind::kEventRecord, 1, kAbsent, 1, 0},
    {"cuStreamWaitEvent", TimedKind::kStreamWait, 0, kAbsent, 1, 1},
    {"cuStreamSynchronize", TimedKind::kHostWait},
    {"cuEventSynchronize", TimedKind::kHostWait},
    {"cuCtxSynchronize", TimedKind::kHostWait},
    {"cuMemAlloc", TimedKind::kAllocation},
    {"cuMemFree", TimedKind::kAllocation},
    {"cuMemHostAlloc", TimedKind::kAllocation},
    {"cuMemFreeHost", TimedKind::kAllocation},
    {"cuMemHostRegister", TimedKind::kAllocation},
    {"cuMemCreate", TimedKind::kAllocation},
    {"cuMemUnmap", TimedKind::kAllocation},
    {"cuMemSetAccess", TimedKind::kAllocation},
};

// A launch takes a CUfunction or a CUkernel, and each of these refuses the other's.
const char* kernel_name(const Driver& driver, Word handle) {
  for (const auto getter : {driver.kernel_name, driver.function_name}) {
    if (const char* name = nullptr;
        getter != nullptr && getter(&name, handle) == CUDA_SUCCESS && name != nullptr)
      return name;
  }
  return "(kernel)";
}

void describe_launch(const Driver& driver, const wire::HookedCall& call, SampledCall& sampled) {
  Word kernel = call.words[0];
  if (call.name == "cuLaunchKernelEx") {
    const auto& config = *reinterpret_cast<const CUlaunchConfig*>(call.words[0]);
    kernel = call.words[1];
    sampled.stream = config.hStream;
    std::ranges::copy(std::array{config.gridDimX, config.gridDimY, config.gridDimZ}, sampled.record.grid);
    std::ranges::copy(std::array{config.blockDimX, config.blockDimY, config.blockDimZ}, sampled.record.block);
  } else {
    std::copy_n(&call.words[1], 3, sampled.record.grid);
    std::copy_n(&call.words[4], 3, sampled.record.block);
  }
  (sampled.text += ' ') += kernel_name(driver, kernel);
}

CUpti_ActivityMemoryKind memory_kind(const Driver& driver, Word pointer) {
  unsigned type = 0;
  CUpointer_attribute wanted = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* answer = &type;
  driver.cuPointerGetAttributes(1, &wanted, &answer, pointer);
  return type == 0                    ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
         : type == CU_MEMORYTYPE_HOST ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                      : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

void describe_ends(const Driver& driver, Word to, Word from, wire::TimedCall& record) {
  record.source = memory_kind(driver, from);
  record.destination = memory_kind(driver, to);
  const bool to_device = record.destination == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  if (record.source == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) {
    record.copy_kind = to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  } else {
    record.copy_kind = to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
  }
}

// CUDA_MEMCPY2D and CUDA_MEMCPY3D name their fields alike.
template <typename Description>
int64_t describe_block(const Driver& driver, Word address, wire::TimedCall& record) {
  const auto& copy = *reinterpret_cast<const Description*>(address);
  const auto end = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<Word>(host) : device;
  };
  if (copy.dstMemoryType != CU_MEMORYTYPE_ARRAY && copy.srcMemoryType != CU_MEMORYTYPE_ARRAY) {
    describe_ends(driver, end(copy.dstMemoryType, copy.dstHost, copy.dstDevice),
                  end(copy.srcMemoryType, copy.srcHost, copy.srcDevice), record);
  }
  if constexpr (requires { copy.Depth; }) return copy.WidthInBytes * copy.Height * copy.Depth;
  return copy.WidthInBytes * copy.Height;
}

void describe_copy(const Driver& driver, const wire::HookedCall& call, wire::TimedCall& record) {
  if (call.name == "cuMemcpyPeer") {
    record.copy_kind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  } else if (call.name == "cuMemcpy2D") {
    record.bytes = describe_block<CUDA_MEMCPY2D>(driver, call.words[0], record);
  } else if (call.name == "cuMemcpy3D") {
    record.bytes = describe_block<CUDA_MEMCPY3D>(driver, call.words[0], record);
  } else {
    describe_ends(driver, call.words[0], call.words[1], record);
  }
}

}  // namespace

std::optional<SampledCall> describe_call(const Driver& driver, const wire::HookedCall& call) {
  const auto* signature = std::ranges::find(kSignatures, call.name, &Signature::name);
  if (signature == std::end(kSignatures)) return std::nullopt;
  // The driver refuses a null first argument where it wants a description, and we must not read it.
  if (signature->kind <= TimedKind::kMemset && call.words[0] == 0) return std::nullopt;

  thread_local const auto tid = static_cast<uint32_t>(gettid());
  SampledCall sampled{.record = {.tid = tid, .kind = signature->kind},
                      .text = std::string(call.name) + (call.asynchronous ? "Async" : "")};
  const bool moves_memory = signature->kind == TimedKind::kCopy || signature->kind == TimedKind::kMemset;
  if (signature->stream != kAbsent && (call.asynchronous || !moves_memory))
    sampled.stream = reinterpret_cast<CUstream>(call.words[signature->stream]);
  if (signature->size != kAbsent)
    sampled.record.bytes = static_cast<int64_t>(call.words[signature->size]) * signature->unit_bytes;
  if (signature->event != kAbsent) sampled.record.event = event_number(call.words[signature->event]);
  if (signature->kind == TimedKind::kKernel) describe_launch(driver, call, sampled);
  if (signature->kind == TimedKind::kCopy) describe_copy(driver, call, sampled.record);
  if (sampled.stream == nullptr) sampled.stream = call.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  return sampled;
}

}  // namespace gpudiag::inject
