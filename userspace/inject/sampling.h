// SPDX-License-Identifier: MIT
// `record --sample`. It does without CUPTI, which slows every launch even while it traces nothing, and which
// cannot be removed again from a program that replays graphs without crashing it (seen in CUDA 13.0).
#pragma once

#include <chrono>
#include <functional>

#include "inject/spool_writer.h"

namespace gpudiag::inject {

// Sleeps, and returns whether to go on.
using Pause = std::function<bool(std::chrono::nanoseconds)>;

// Puts CUDA events around the work that is issued in short windows, and now and then in a long one, until
// `pause` says to stop. With a `period_ns` of 0 the short ones are spaced by their cost. Once per process.
void sample_in_windows(SpoolWriter& spool, int64_t period_ns, const Pause& pause);

}  // namespace gpudiag::inject
