// What the name of a CUDA or HIP call says about it.
#pragma once

#include <cstdint>
#include <vector>

#include "model/capture.h"

namespace gpudiag {

enum class CallRole : uint8_t {
  kOther,
  kSynchronise,
  kAllocate,        // It allocates, maps or releases memory.
  kWaitAndRelease,  // It waits for the GPU first.
  kPollingLoop,     // A wait, unless the thread launches meanwhile.
  kReplayGraph,
  kFollowEvent,  // It makes a stream wait.
};

// By StringId.
std::vector<CallRole> call_roles(const Capture& capture);

}  // namespace gpudiag
