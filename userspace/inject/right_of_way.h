// SPDX-License-Identifier: MIT
// A thread whose queue is full holds the driver's lock while it waits for room, and takes it again at once.
// Starting or stopping CUPTI needs that lock, and would wait until the program lets the queue run empty.
#pragma once

#include <unistd.h>

#include <atomic>

#include "inject/clock.h"
#include "inject/cuda_libraries.h"
#include "inject/traced_calls.h"

namespace gpudiag::inject {

// Has the program's calls give way to our thread, if that is kept waiting.
class RightOfWay {
 public:
  explicit RightOfWay(const Cupti& cupti) : cupti_(cupti) {}

  // The callbacks for graphs must be on already.
  void during(CUpti_SubscriberHandle subscriber, auto&& work) {
    constexpr int64_t kPatienceNs = 30 * kMs;
    enable_callbacks(subscriber, true);
    from_ns_ = now_ns() + kPatienceNs;
    work();
    from_ns_ = INT64_MAX;
    enable_callbacks(subscriber, false);
  }

  void on_call(const CUpti_CallbackData& call) const {
    if (call.callbackSite == CUPTI_API_ENTER && from_ns_ != INT64_MAX && now_ns() > from_ns_ &&
        gettid() != our_tid_)
      usleep(1'000);
  }

 private:
  void enable_callbacks(CUpti_SubscriberHandle subscriber, bool on) const {
    for (CUpti_CallbackId id = 1; id < kCallIdLimit; ++id) {
      const std::string_view name = cupti_.call_name(CUPTI_CB_DOMAIN_DRIVER_API, id);
      if (name.starts_with("cuLaunch") || name.starts_with("cuMemcpy") || name.starts_with("cuMemset"))
        cupti_.cuptiEnableCallback(on ? 1 : 0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }

  const Cupti& cupti_;
  const pid_t our_tid_ = gettid();
  std::atomic<int64_t> from_ns_ = INT64_MAX;
};

}  // namespace gpudiag::inject
