// SPDX-License-Identifier: MIT
// What the collector asked for.
#pragma once

#include <cstdlib>
#include <string_view>

#include "wire/spool_format.h"

namespace gpudiag::inject {

struct Settings {
  bool detail = false;
  bool sample = false;
  int64_t sample_period_ns = 0;
  int64_t attached_for_ns = 0;  // 0 unless the program was already running.

  bool attached() const { return attached_for_ns > 0; }

  static Settings from_environment() {
    const char* text = getenv(wire::kModeVariable);
    const std::string_view mode = text != nullptr ? text : "";
    const char* period = getenv(wire::kSamplePeriodVariable);
    return {mode == "detail", mode == "sample", period != nullptr ? strtoll(period, nullptr, 10) : 0};
  }
};

}  // namespace gpudiag::inject
