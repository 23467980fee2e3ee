#include "analysis/steps/link_use.h"

#include <algorithm>
#include <cmath>

namespace gpudiag {

int64_t LinkUse::add(size_t way, int64_t ready_ns, int64_t length_ns) {
  const int64_t start_ns = busy_[way].empty() ? ready_ns : std::max(ready_ns, busy_[way].back().end_ns);
  int64_t end_ns = start_ns + length_ns;
  std::vector<Interval>& others = busy_[1 - way];
  const double ours = duplex_[way], theirs = duplex_[1 - way];
  double they_lose_ns = 0;
  for (auto other = std::ranges::upper_bound(others, start_ns, {}, &Interval::end_ns);
       other != others.end() && other->start_ns < end_ns; ++other) {
    const int64_t from_ns = std::max(start_ns, other->start_ns);
    const double together_ns = std::min(static_cast<double>(end_ns - from_ns) / ours,
                                        static_cast<double>(other->end_ns - from_ns) / theirs);
    end_ns += std::llround(together_ns * (1 - ours));
    they_lose_ns += together_ns * (1 - theirs);
  }
  if (!others.empty()) others.back().end_ns += std::llround(they_lose_ns);
  busy_[way].push_back({start_ns, end_ns});
  return end_ns;
}

}  // namespace gpudiag
