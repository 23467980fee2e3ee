// Why a kernel started when it did. docs/attribution.md gives the evidence for each.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpudiag {

constexpr int64_t kLargestTotal = int64_t{1} << 61;

enum class Side : uint8_t { kHost, kLink, kGpu };

enum class Cause : uint8_t {
  kBaseline,
  kHostApi,
  kModuleLoad,
  kQueueFull,
  kPreempted,
  kProfiler,
  kTransferWait,
  kLinkContention,
  kLinkFault,
  kStreamWait,
  kEventWait,
  kGpuBusy,
  kOtherProcess,
  kUnattributed,
};

struct CauseInfo {
  Cause cause;
  std::string_view id;  // Fixed: scripts depend on it.
  std::optional<Side> side;
  std::string_view meaning;  // For someone who has never used a profiler.
};

constexpr std::array<CauseInfo, 14> kCauses = {{
    {Cause::kBaseline, "baseline", std::nullopt, "what any launch costs here"},
    {Cause::kHostApi, "host.api", Side::kHost, "the launch call itself ran long"},
    {Cause::kModuleLoad, "host.module-load", Side::kHost, "the kernel's code was being loaded"},
    {Cause::kQueueFull, "host.queue-full", Side::kHost, "the launch queue was full"},
    {Cause::kPreempted, "host.preempted", Side::kHost, "the launching thread had no CPU"},
    {Cause::kProfiler, "host.profiler", Side::kHost, "the profiler held the launch up"},
    {Cause::kTransferWait, "link.transfer-wait", Side::kLink, "behind a copy in its stream"},
    {Cause::kLinkContention, "link.contention", Side::kLink, "other traffic filled the link"},
    {Cause::kLinkFault, "link.fault", Side::kLink, "link errors, retraining or waking"},
    {Cause::kStreamWait, "gpu.stream-wait", Side::kGpu, "behind earlier work in its stream"},
    {Cause::kEventWait, "gpu.event-wait", Side::kGpu, "waiting for another stream"},
    {Cause::kGpuBusy, "gpu.busy", Side::kGpu, "your other kernels filled the GPU"},
    {Cause::kOtherProcess, "gpu.other-process", Side::kGpu, "another process had the GPU"},
    {Cause::kUnattributed, "unattributed", std::nullopt, "no evidence says why"},
}};

constexpr const CauseInfo& info_of(Cause cause) { return kCauses[static_cast<size_t>(cause)]; }

// Whose the GPU's idle time is, if it has this cause. An ordinary launch is the host's.
constexpr std::optional<Side> idle_side_of(Cause cause) {
  return cause == Cause::kBaseline ? Side::kHost : info_of(cause).side;
}

constexpr std::string_view side_name(Side side) {
  return side == Side::kHost ? "host" : side == Side::kLink ? "link" : "gpu";
}

// For totals that are never negative. Real ones stay far below the limit; those of a forged file may not.
constexpr int64_t saturating_sum(int64_t a, int64_t b) {
  return std::min(a + std::min(b, kLargestTotal), kLargestTotal);
}

// A value for each cause.
template <typename T>
struct ByCause {
  std::array<T, kCauses.size()> values{};

  T& operator[](Cause cause) { return values[static_cast<size_t>(cause)]; }
  const T& operator[](Cause cause) const { return values[static_cast<size_t>(cause)]; }

  ByCause& operator+=(const ByCause& other) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (other.values[i] != 0) values[i] = saturating_sum(values[i], other.values[i]);
    }
    return *this;
  }

  T sum() const {
    T total = 0;
    for (const T value : values) total = saturating_sum(total, value);
    return total;
  }
};

using CauseTimes = ByCause<int64_t>;  // Nanoseconds.

// The largest besides the baseline, if any has time at all.
constexpr std::optional<Cause> largest_delay(const CauseTimes& times) {
  std::optional<Cause> largest;
  for (size_t i = 1; i < kCauses.size(); ++i) {
    if (times.values[i] > (largest ? times.values[static_cast<size_t>(*largest)] : 0))
      largest = kCauses[i].cause;
  }
  return largest;
}

}  // namespace gpudiag
