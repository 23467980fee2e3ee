#include "analysis/steps/symbol_counts.h"

#include <gtest/gtest.h>

namespace gpudiag {
namespace {

TEST(SymbolCounts, WeighEachSymbolOfAStretchOnce) {
  const Token copy{0, 0}, kernel{1, 1}, other{2, 1}, replay{3, 100};
  const std::vector tokens = {other, copy, kernel, kernel, copy, other, replay, kernel};
  const std::vector<Repeat> stretches = {{1, 8}, {2, 4}, {1, 5}, {4, 5}, {3, 6}, {6, 7}, {1, 2}};
  EXPECT_EQ(count_symbols(tokens, stretches), (std::vector<int64_t>{111, 5, 6, 1, 11, 100, 1}));
}

}  // namespace
}  // namespace gpudiag
