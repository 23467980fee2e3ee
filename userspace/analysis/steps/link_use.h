// When copies have a link in a replay. Those of one direction take turns, and the two directions slow each
// other.
#pragma once

#include <array>
#include <vector>

#include "analysis/intervals.h"

namespace gpudiag {

// For uploads, and then downloads.
template <typename T>
using ByWay = std::array<T, 2>;

class LinkUse {
 public:
  // `duplex` is the share of its rate that each direction keeps while the other is busy.
  explicit LinkUse(ByWay<double> duplex) : duplex_(duplex) {}

  // Returns when a copy ends that is ready at `ready_ns`, and would take `length_ns` on an idle link. What it
  // costs an earlier one holds up the copies behind that.
  int64_t add(size_t way, int64_t ready_ns, int64_t length_ns);

 private:
  const ByWay<double> duplex_;
  ByWay<std::vector<Interval>> busy_;
};

}  // namespace gpudiag
