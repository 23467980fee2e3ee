// How varied the work is in stretches of a sequence of launches.
#pragma once

#include "analysis/steps/repeats.h"

namespace gpudiag {

// For each stretch, the sum of the weights of its different symbols. A copy weighs 1, as it says less about
// the kind of step than a kernel, which weighs 5. A graph replay weighs as much as its kernels, up to 20 of
// them.
std::vector<int64_t> count_symbols(std::span<const Token> tokens, std::span<const Repeat> stretches);

}  // namespace gpudiag
