// The chain of host code, copies and kernels that sets the run's length. docs/report.md gives the rules.
#pragma once

#include <functional>

#include "analysis/host/host_waits.h"
#include "analysis/launch/attribution.h"
#include "analysis/selection.h"

namespace gpudiag {

enum class PathPart : uint8_t {
  kHostCode,
  kLaunching,  // From a call's start until its work starts, and from the work's end until the host knows.
  kCopying,
  kLinkDelay,
  kComputing,
  kHandOff,  // Between pieces of queued work, or while the GPU did work that the chain does not hold.
  kOtherProcess,
  kProfiler,
  kUnknown,
};

struct PathPartInfo {
  PathPart part;
  std::string_view id;  // Fixed: scripts depend on it.
  std::optional<Side> side;
  std::string_view meaning;
};

constexpr std::array<PathPartInfo, 9> kPathParts = {{
    {PathPart::kHostCode, "host_code", Side::kHost, "CPU code"},
    {PathPart::kLaunching, "launching", Side::kHost, "launching and waking"},
    {PathPart::kCopying, "copying", Side::kLink, "copying"},
    {PathPart::kLinkDelay, "link_delay", Side::kLink, "held up by the link"},
    {PathPart::kComputing, "computing", Side::kGpu, "computing"},
    {PathPart::kHandOff, "hand_off", Side::kGpu, "waiting on the GPU"},
    {PathPart::kOtherProcess, "other_process", Side::kGpu, "another process"},
    {PathPart::kProfiler, "profiler", Side::kHost, "the profiler's own pauses"},
    {PathPart::kUnknown, "unknown", std::nullopt, "unexplained"},
}};

struct PathKernel {
  StringId name = 0;
  int64_t count = 0;
  int64_t time_ns = 0;
};

struct CriticalPath {
  int64_t span_ns = 0;  // The sum of the parts, and the same as WallTime::span_ns.
  std::array<int64_t, kPathParts.size()> parts_ns{};
  int64_t streams = 0;              // How many it passes through.
  int64_t inferred_steps = 0;       // Dependencies that rest on timing alone.
  std::vector<PathKernel> kernels;  // The selected ones; the most time first.

  int64_t time_ns(PathPart part) const { return parts_ns[static_cast<size_t>(part)]; }
  int64_t time_ns(Side side) const;
};

// Is given each stretch of the path, the last one first.
using PathVisitor = std::function<void(Interval, PathPart)>;

// Walks back through each stretch of Selection::span_on, from the last selected work in it. The chain may
// pass through work that is not selected, and through other GPUs.
CriticalPath find_critical_path(const Attribution& attribution, const Selection& selection,
                                const HostWaits& waits, DeviceId device, const PathVisitor& visit = nullptr);

}  // namespace gpudiag
