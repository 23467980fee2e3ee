// Loads our library into a CUDA process that is already running.
#pragma once

#include <string>
#include <vector>

#include <sys/types.h>
#include "base/result.h"

namespace gpudiag {

// `pid` and its descendants, as far as they have started CUDA. A process that was forked from one has not.
std::vector<pid_t> cuda_processes_from(pid_t pid);

// Has the process spool to `folder` for `duration_ns`, or until nothing holds the folder's lock. A failure
// gives the reason as a clause about "it", and leaves the process as it was.
Result<> inject_into(pid_t pid, const std::string& library, const std::string& folder, int64_t duration_ns);

}  // namespace gpudiag
