#pragma once

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/output.h"
#include "base/text.h"
#include "base/units.h"
#include "render/table.h"

namespace gpudiag {

// A bar on a terminal, and in a log a line every ten seconds.
class ProgressBar {
 public:
  ~ProgressBar() {
    if (terminal_) print_progress("\r\x1b[K");
  }

  void show(double done, std::string_view step, std::string_view detail) {
    const double fraction = std::clamp(done, 0.0, 1.0);
    if (terminal_) {
      constexpr size_t kBarWidth = 20;
      const std::string bar = draw_bar(fraction, kBarWidth, style_);
      const std::string line = fmt::format("[{}{:{}}] {:3.0f}% {}  {}", bar, "",
                                           kBarWidth - display_width(bar), 100 * fraction, step, detail);
      print_progress("\r" + ellipsize(line, style_.width - 1) + "\x1b[K");
    } else if (monotonic_ns() - logged_ns_ >= 10 * kSecond) {
      logged_ns_ = monotonic_ns();
      print_progress(fmt::format("{}: {:.0f}%  {}\n", step, 100 * fraction, detail));
    }
  }

 private:
  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  const TextStyle style_ = text_style_of(STDERR_FILENO);
  int64_t logged_ns_ = monotonic_ns();
};

}  // namespace gpudiag
