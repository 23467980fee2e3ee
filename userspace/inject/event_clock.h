// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <vector>

#include "inject/cuda_libraries.h"
#include "inject/right_of_way.h"

namespace gpudiag::inject {

// Creating an event needs a lock that threads share while they spin in a wait. Several of them can keep it
// for seconds, unless they are kept from beginning new waits.
inline RightOfWay event_creation(200 * kMs);

// Tells when one context's streams pass given points, by means of CUDA events. Its context must be current.
class EventClock {
 public:
  explicit EventClock(const Driver& driver) : driver_(driver) {}
  EventClock(const EventClock&) = delete;
  ~EventClock();

  // Null if there are too many out. Thread-safe, as is give_back().
  CUevent take();
  void give_back(CUevent event);

  // Relates the GPU's clock to ours, for events that have passed. False if the GPU has not answered yet.
  bool synchronise();

  // On the monotonic clock.
  std::optional<int64_t> time_of(CUevent event) const;

 private:
  bool create_event();
  std::optional<int64_t> elapsed_ns(CUevent from, CUevent to) const;
  bool wait_for(CUevent event) const;
  void measure_rate();

  const Driver& driver_;
  std::mutex mutex_;
  std::vector<CUevent> all_;
  std::vector<CUevent> free_;

  CUstream stream_ = nullptr;
  std::array<CUevent, 4> anchors_{};
  int64_t first_anchor_ns_ = 0;
  CUevent origin_ = nullptr;  // The first anchor of all.
  int64_t origin_ns_ = 0;
  double rate_ = 1;  // Our nanoseconds in one of the GPU's.
};

}  // namespace gpudiag::inject
