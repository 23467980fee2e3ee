#include "analysis/host/call_roles.h"

#include "base/text.h"
#include "wire/spool_format.h"

namespace gpudiag {
namespace {

CallRole role_of_call(std::string_view name) {
  if (!name.starts_with("cu") && !name.starts_with("hip")) return CallRole::kOther;
  if (name.ends_with("Synchronize")) return CallRole::kSynchronise;
  if (name.ends_with(wire::kPollingSuffix)) return CallRole::kPollingLoop;
  if (name.ends_with("Free") || name.ends_with("FreeHost")) return CallRole::kWaitAndRelease;
  if (contains(name, "StreamWaitEvent")) return CallRole::kFollowEvent;
  if (contains(name, "GraphLaunch")) return CallRole::kReplayGraph;
  return contains_any(name, {"Malloc", "Alloc", "FreeAsync", "HostRegister", "HostUnregister", "MemCreate",
                             "MemMap", "MemUnmap", "MemRelease", "MemSetAccess", "MemPoolTrim"})
             ? CallRole::kAllocate
             : CallRole::kOther;
}

}  // namespace

std::vector<CallRole> call_roles(const Capture& capture) {
  std::vector<CallRole> roles(capture.strings.size());
  for (StringId id = 0; id < roles.size(); ++id) roles[id] = role_of_call(capture.strings[id]);
  return roles;
}

}  // namespace gpudiag
