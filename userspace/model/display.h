// A display that is switched on.
#pragma once

#include <optional>
#include <string>

namespace gpudiag {

struct Display {
  std::string connector;  // "eDP-1", "DP-2"
  int width = 0;          // 0 if its mode is not known, as is the next.
  int height = 0;
  std::optional<double> refresh_hz;
  bool mode_is_current = false;  // Otherwise it is the one that the display prefers.

  // The usual rate, where its own is not known.
  double likely_refresh_hz() const { return refresh_hz.value_or(60); }
};

}  // namespace gpudiag
