#include "analysis/steps/symbol_counts.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace gpudiag {
namespace {

int64_t weight_of(const Token& token) {
  constexpr int64_t kKernelWeight = 5, kMostKernels = 20;
  return std::clamp<int64_t>(kKernelWeight * token.kernels, 1, kKernelWeight * kMostKernels);
}

// A Fenwick tree.
class PrefixSums {
 public:
  explicit PrefixSums(size_t size) : sums_(size) {}

  void add(size_t position, int64_t value) {
    for (; position < sums_.size(); position |= position + 1) sums_[position] += value;
  }
  int64_t before(size_t end) const {
    int64_t total = 0;
    for (; end > 0; end &= end - 1) total += sums_[end - 1];
    return total;
  }

 private:
  std::vector<int64_t> sums_;
};

}  // namespace

// One pass answers each stretch at its end. Only the last occurrence so far of each symbol has a weight.
std::vector<int64_t> count_symbols(std::span<const Token> tokens, std::span<const Repeat> stretches) {
  if (stretches.empty()) return {};
  std::vector<size_t> by_end(stretches.size());
  std::iota(by_end.begin(), by_end.end(), 0);
  std::ranges::sort(by_end, {}, [&](size_t i) { return stretches[i].end; });
  const uint32_t origin = std::ranges::min(stretches, {}, &Repeat::first).first;
  PrefixSums weights(stretches[by_end.back()].end - origin);
  std::unordered_map<uint32_t, uint32_t> last_of_symbol;
  std::vector<int64_t> counts(stretches.size());
  uint32_t next = origin;
  for (const size_t i : by_end) {
    for (; next < stretches[i].end; ++next) {
      const auto [last, added] = last_of_symbol.try_emplace(tokens[next].symbol);
      if (!added) weights.add(last->second - origin, -weight_of(tokens[last->second]));
      weights.add(next - origin, weight_of(tokens[next]));
      last->second = next;
    }
    counts[i] = weights.before(next - origin) - weights.before(stretches[i].first - origin);
  }
  return counts;
}

}  // namespace gpudiag
