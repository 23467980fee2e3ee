// SPDX-License-Identifier: MIT
// A thread whose queue is full holds the driver's lock while it waits for room, and takes it again before a
// waiter has woken. Our thread would wait until the program lets the queue run empty, which may be never.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>

#include "inject/clock.h"

namespace gpudiag::inject {

// For where the program's calls pass through us.
class RightOfWay {
 public:
  // Once the patience has run out, calls are held for up to `hold_ns`, and after that only slowed.
  explicit constexpr RightOfWay(int64_t hold_ns = 0) : hold_ns_(hold_ns) {}

  void during(int64_t patience_ns, auto&& work) {
    claimant_ = gettid();
    from_ns_ = now_ns() + patience_ns;
    work();
    from_ns_ = INT64_MAX;
  }

  // For a thread that is about to call the driver.
  void give_way() const {
    if (!is_overdue() || gettid() == claimant_) return;
    do usleep(1'000);
    while (needs_calls_held());
  }

  bool is_overdue() const { return from_ns_ != INT64_MAX && now_ns() > from_ns_; }
  bool needs_calls_held() const {
    const int64_t from_ns = from_ns_;
    return from_ns != INT64_MAX && now_ns() < from_ns + hold_ns_;
  }

 private:
  const int64_t hold_ns_;
  std::atomic<pid_t> claimant_ = 0;
  std::atomic<int64_t> from_ns_ = INT64_MAX;
};

// For where they do not yet. If `work` is kept waiting, this thread is moved to the CPU of each running
// thread in turn. Woken there, it runs before that one can take the lock again.
void beside_running_threads(const std::function<void()>& work);

}  // namespace gpudiag::inject
