// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace gpudiag::inject {

// Beyond the last id of any CUDA version. Ids that the loaded CUPTI does not know have no name.
constexpr uint32_t kCallIdLimit = 2048;

// Whether a runtime or driver call, by CUPTI's name for it, issues GPU work or can block for long. PyTorch
// makes about 17 other calls for each of these, so leaving those out halves the cost of tracing. Going by
// name takes in the variants that later CUDA versions add.
inline bool is_traced_call(std::string_view name) {
  for (const std::string_view prefix : {"__", "cuda", "cu"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  constexpr std::string_view kFamilies[] = {"Launch",
                                            "GraphLaunch",
                                            "GraphInstantiate",
                                            "GraphExec",
                                            "GraphUpload",
                                            "Memcpy",
                                            "Memset",
                                            "MemPrefetch",
                                            "Malloc",
                                            "MemAlloc",
                                            "Free",
                                            "MemFree",
                                            "HostAlloc",
                                            "MemHostAlloc",
                                            "HostRegister",
                                            "MemHostRegister",
                                            "HostUnregister",
                                            "MemHostUnregister",
                                            "MemCreate",
                                            "MemMap",
                                            "MemUnmap",
                                            "MemRelease",
                                            "MemSetAccess",
                                            "MemPoolTrimTo",
                                            "ModuleLoad",
                                            "LibraryLoad",
                                            "DeviceSynchronize",
                                            "CtxSynchronize",
                                            "StreamSynchronize",
                                            "EventSynchronize",
                                            "StreamWaitValue"};
  return std::any_of(std::begin(kFamilies), std::end(kFamilies),
                     [&](std::string_view family) { return name.starts_with(family); });
}

}  // namespace gpudiag::inject
