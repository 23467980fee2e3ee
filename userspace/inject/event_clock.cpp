// SPDX-License-Identifier: MIT
#include "inject/event_clock.h"

#include <cmath>
#include <thread>

#include "inject/long_window_plan.h"

namespace gpudiag::inject {

EventClock::~EventClock() {
  for (CUevent event : all_) driver_.cuEventDestroy_v2(event);
  if (stream_ != nullptr) driver_.cuStreamDestroy_v2(stream_);
}

CUevent EventClock::take() {
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    event_creation.during(kMs, [&] {
      // Having cost the program a stop, it makes enough for many windows.
      constexpr size_t kSpareEvents = 512;
      while (create_event() && event_creation.is_overdue() && free_.size() < kSpareEvents) {
      }
    });
  }
  if (free_.empty()) return nullptr;
  CUevent event = free_.back();
  free_.pop_back();
  return event;
}

bool EventClock::create_event() {
  constexpr size_t kMostEvents = 2 * LongWindowPlan::kLargest.calls + 4096;
  CUevent event = nullptr;
  if (all_.size() >= kMostEvents || driver_.cuEventCreate(&event, CU_EVENT_DEFAULT) != CUDA_SUCCESS)
    return false;
  all_.push_back(event);
  free_.push_back(event);
  return true;
}

void EventClock::give_back(CUevent event) {
  const std::lock_guard lock(mutex_);
  if (event != nullptr) free_.push_back(event);
}

// Asking takes a lock that launches need, so it spins only briefly. It never blocks, since the event may be
// queued behind work that does not end.
bool EventClock::wait_for(CUevent event) const {
  for (const int64_t start_ns = now_ns();;) {
    if (const CUresult result = driver_.cuEventQuery(event); result != CUDA_ERROR_NOT_READY)
      return result == CUDA_SUCCESS;
    const int64_t waited_ns = now_ns() - start_ns;
    if (waited_ns > 20 * kMs) return false;
    if (waited_ns > kMs / 20) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

// An event has passed by the time that we see it has, and the quickest sighting is the closest.
bool EventClock::synchronise() {
  constexpr int64_t kSightingNs = 1'500;
  constexpr int kHighestPriority = -100;
  if (stream_ == nullptr &&
      driver_.cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, kHighestPriority) != CUDA_SUCCESS)
    return false;
  first_anchor_ns_ = INT64_MAX;
  for (CUevent& anchor : anchors_) {
    if (anchor == nullptr || anchor == origin_) anchor = take();
    if (anchor == nullptr || driver_.cuEventRecord(anchor, stream_) != CUDA_SUCCESS || !wait_for(anchor))
      return false;
    const int64_t seen_ns = now_ns();
    const std::optional<int64_t> after_first_ns = elapsed_ns(anchors_[0], anchor);
    if (!after_first_ns) return false;
    first_anchor_ns_ = std::min(first_anchor_ns_, seen_ns - kSightingNs - *after_first_ns);
  }
  measure_rate();
  return true;
}

// The two clocks part by tens of microseconds in a second, which a long window would show.
void EventClock::measure_rate() {
  if (origin_ == nullptr) {
    origin_ = anchors_[0];
    origin_ns_ = first_anchor_ns_;
    return;
  }
  const int64_t passed_ns = first_anchor_ns_ - origin_ns_;
  const double rate =
      static_cast<double>(passed_ns) / static_cast<double>(elapsed_ns(origin_, anchors_[0]).value_or(1));
  // A suspend, or a clock that was set, parts them by more.
  if (passed_ns > 500 * kMs && std::abs(rate - 1) < 5e-4) rate_ = rate;
}

std::optional<int64_t> EventClock::elapsed_ns(CUevent from, CUevent to) const {
  float elapsed_ms = 0;
  if (driver_.event_elapsed_time(&elapsed_ms, from, to) != CUDA_SUCCESS) return std::nullopt;
  return std::llround(static_cast<double>(elapsed_ms) * kMs);
}

std::optional<int64_t> EventClock::time_of(CUevent event) const {
  const std::optional<int64_t> age_ns = elapsed_ns(event, anchors_[0]);
  return age_ns ? std::optional(first_anchor_ns_ - std::llround(rate_ * static_cast<double>(*age_ns)))
                : std::nullopt;
}

}  // namespace gpudiag::inject
