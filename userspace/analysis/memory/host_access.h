// Kernels that read or write host memory, mapped or migrating. docs/steps.md gives the evidence.
#pragma once

#include <optional>
#include <vector>

#include "analysis/launch/evidence.h"
#include "analysis/steps/steps.h"

namespace gpudiag {

// Over the steady steps.
struct HostAccess {
  bool migrates = false;  // Otherwise the memory is mapped, and only the link's counters show the traffic.
  int64_t bytes = 0;
  int64_t kernel_ns = 0;          // The time of the kernels that it holds up.
  double share = 0;               // How much of that time is the link's.
  std::vector<StringId> kernels;  // The most time first.
  bool certain = true;            // False if other kernels ran too close to these to be told from them.

  bool has_kernel(StringId name) const { return std::ranges::count(kernels, name) > 0; }
  int64_t link_ns() const { return static_cast<int64_t>(share * static_cast<double>(kernel_ns)); }
};

// `span` is that of the steady steps.
std::optional<HostAccess> find_host_access(const LaunchEvidence& evidence, const Steps& steps,
                                           const IntervalSet& span);

}  // namespace gpudiag
