// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <span>

#include "inject/clock.h"

namespace gpudiag::inject {

// Hands CUPTI its activity buffers, within a fixed budget. Thread-safe.
//
// CUPTI holds a buffer back until it is full or all its work has finished, and a crash loses it. So buffers
// are small while records are rare, and grow when asking for them would cost a fast program time.
class BufferPool {
 public:
  static constexpr size_t kSmallestBytes = 32 << 10;
  static constexpr size_t kLargestBytes = 1 << 20;
  // Plain launches stay within the first. A queue of graph replays holds a record for every node.
  static constexpr size_t kUsualBytes = 12 << 20;
  static constexpr size_t kBudgetBytes = 512 << 20;

  // Empty when the budget is spent and `may_refuse` is set.
  std::span<uint8_t> take(bool may_refuse) {
    const std::lock_guard lock(mutex_);
    const int64_t now = now_ns();
    if (now - last_taken_ns_ < 20 * kMs) size_bytes_ = std::min(size_bytes_ * 2, kLargestBytes);
    if (now - last_taken_ns_ > 200 * kMs) size_bytes_ = std::max(size_bytes_ / 2, kSmallestBytes);
    last_taken_ns_ = now;

    // Each thread holds a buffer, so beyond the usual amount they are kept small.
    const size_t size = lent_bytes_ < kUsualBytes ? size_bytes_ : std::min(size_bytes_, 4 * kSmallestBytes);
    if (may_refuse && lent_bytes_ + size > kBudgetBytes) return {};
    auto* bytes = static_cast<uint8_t*>(std::malloc(size));
    if (bytes == nullptr) return {};
    lent_bytes_ += size;
    return {bytes, size};
  }

  void give_back(std::span<uint8_t> buffer) {
    std::free(buffer.data());
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= std::min(lent_bytes_, buffer.size());
  }

  bool all_given_back() {
    const std::lock_guard lock(mutex_);
    return lent_bytes_ == 0;
  }

 private:
  std::mutex mutex_;
  size_t size_bytes_ = kSmallestBytes;
  size_t lent_bytes_ = 0;
  int64_t last_taken_ns_ = 0;
};

}  // namespace gpudiag::inject
