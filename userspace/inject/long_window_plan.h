// SPDX-License-Identifier: MIT
// When a sampled program gets a window long enough to hold whole steps, and how long that may be.
#pragma once

#include <algorithm>
#include <cstdint>

#include "inject/clock.h"

namespace gpudiag::inject {

struct WindowLimits {
  int64_t length_ns = 0;  // Of the program's own time: what we add is not counted.
  int64_t calls = 0;
};

// Nothing says how long a step is, so whichever limit ended a window is doubled for the next. Each window is
// paid for by the time before it, and they grow rare as the run goes on.
class LongWindowPlan {
 public:
  // Time counts only while the program uses the GPU now and then.
  void pass(int64_t time_ns, bool launched) {
    constexpr int64_t kLongestLullNs = 2'000 * kMs;
    lull_ns_ = launched ? 0 : std::min(lull_ns_, kLongestLullNs) + time_ns;
    if (lull_ns_ >= kLongestLullNs) return;
    age_ns_ += time_ns;
    rested_ns_ += time_ns;
  }

  bool due() const {
    constexpr int64_t kCallCostNs = 6'000;
    constexpr int64_t kRestPerCost = 125;
    constexpr int64_t kLongestRestNs = 300'000 * kMs;
    return rested_ns_ >= std::max({limits_.calls * kCallCostNs * kRestPerCost, limits_.length_ns,
                                   std::min(age_ns_ / 4, kLongestRestNs)});
  }

  WindowLimits limits() const { return limits_; }

  void ended(int64_t calls) {
    rested_ns_ = 0;
    if (calls >= limits_.calls) {
      limits_.calls = std::min(2 * limits_.calls, kLargest.calls);
    } else {
      limits_.length_ns = std::min(2 * limits_.length_ns, kLargest.length_ns);
    }
  }

  static constexpr WindowLimits kLargest{8'000 * kMs, 12'000};

 private:
  WindowLimits limits_{1'000 * kMs, 2'500};
  int64_t age_ns_ = 0;
  int64_t rested_ns_ = 0;
  int64_t lull_ns_ = INT64_MAX;
};

}  // namespace gpudiag::inject
