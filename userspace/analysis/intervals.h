#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace gpudiag {

struct Interval {
  int64_t start_ns = 0;
  int64_t end_ns = 0;

  int64_t length_ns() const { return end_ns - start_ns; }
  bool operator==(const Interval&) const = default;
};

// Calls `visit` with what lies within `window` of each of `intervals`, which ascend and do not overlap.
template <typename T>
void for_each_within(std::span<const T> intervals, Interval window, auto&& visit) {
  for (auto next = std::ranges::upper_bound(intervals, window.start_ns, {}, &T::end_ns);
       next != intervals.end() && next->start_ns < window.end_ns; ++next) {
    T part = *next;
    part.start_ns = std::max(part.start_ns, window.start_ns);
    part.end_ns = std::min(part.end_ns, window.end_ns);
    visit(part);
  }
}

// A set of instants, kept as ascending intervals that do not touch.
class IntervalSet {
 public:
  IntervalSet() = default;
  explicit IntervalSet(std::vector<Interval> intervals);  // In any order; they may overlap.

  // Adds the part of `interval` that lies after the start of the last one.
  void append(Interval interval);

  // How much of `interval` is in the set. Logarithmic in the distance from the last question, which is
  // remembered: threads may not share a set.
  int64_t overlap_ns(Interval interval) const {
    if (empty() || interval.end_ns <= interval.start_ns) return 0;
    if (intervals_.size() == 1)
      return std::max<int64_t>(std::min(interval.end_ns, intervals_[0].end_ns) -
                                   std::max(interval.start_ns, intervals_[0].start_ns),
                               0);
    return total_before_ns(interval.end_ns, end_hint_) - total_before_ns(interval.start_ns, start_hint_);
  }

  IntervalSet united(const IntervalSet& other) const;
  IntervalSet intersected(const IntervalSet& other) const;
  IntervalSet without(const IntervalSet& other) const;

  int64_t total_ns() const { return running_ns_.empty() ? 0 : running_ns_.back(); }
  bool empty() const { return intervals_.empty(); }
  std::span<const Interval> intervals() const { return intervals_; }

 private:
  int64_t total_before_ns(int64_t time_ns, size_t& hint) const;

  std::vector<Interval> intervals_;
  std::vector<int64_t> running_ns_;  // The total up to the end of each interval.
  mutable size_t start_hint_ = 0;
  mutable size_t end_hint_ = 0;
};

}  // namespace gpudiag
