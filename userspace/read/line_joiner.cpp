#include "read/line_joiner.h"

#include "base/pattern.h"
#include "base/text.h"
#include "read/log_prefix.h"

namespace gpudiag {
namespace {

// Mail programs wrap at 72 to 78 columns, some of which may have gone to quoting.
constexpr size_t kNarrowestWrap = 68;
constexpr size_t kTerminalColumns = 80;
constexpr size_t kLongestJoinedLine = 1200;
constexpr int64_t kLongestMail = 100'000;  // In lines.

bool starts_other_output(std::string_view text) {
  for (const std::string_view start : {"|",
                                       "+-",
                                       "==",
                                       "--",
                                       "*-",
                                       "...",
                                       "[...",
                                       "NVRM:",
                                       "NVIDIA-SMI",
                                       "No devices were",
                                       "Unable to determine",
                                       "Failed to initialize NVML",
                                       "modprobe:",
                                       "qemu",
                                       "kvm:",
                                       "/sys/",
                                       "/var/log/",
                                       "/usr/bin/",
                                       "Graphics:",
                                       "Lnk",
                                       "___"}) {
    if (text.starts_with(start)) return true;
  }
  const auto heading = match_start(text, "%a %*: ");
  const bool lspci = heading && contains(heading->text(0), ".") && !heading->text(1).empty() &&
                     heading->text(1)[0] >= '0' && heading->text(1)[0] <= 'Z';
  const bool prose = text[0] >= 'A' && text[0] <= 'Z' && (text.ends_with(':') || contains(text, "reboot"));
  const LogLine log = parse_log_line(text);
  const bool dated = !contains(text.substr(0, 24), "00:0") && find_wall_time_ns(text.substr(0, 24));
  return lspci || prose || dated || log.from_kernel || log.uptime_ns || !command_after_prompt(text).empty();
}

// Some of amdgpu's messages begin with a line break.
bool lacks_its_words(std::string_view text) {
  return text.ends_with("amdgpu:") || text.ends_with("[powerplay]");
}

}  // namespace

bool LineJoiner::continues(const Line& line) const {
  if (lacks_its_words(text_)) return !line.text.empty() && !starts_other_output(line.text);
  if (line.text.empty() || line.text.size() > kTerminalColumns || text_.size() > kLongestJoinedLine)
    return false;
  const size_t first_word = std::min(line.text.find(' '), line.text.size());
  return last_part_bytes_ + 1 + first_word > kNarrowestWrap && !starts_other_output(line.text);
}

GPUDIAG_PER_LINE void LineJoiner::feed(const Line& line) {
  if (!text_.empty() && continues(line)) {
    if (last_part_bytes_ != kTerminalColumns || line.indent > 0) text_ += ' ';
    text_ += line.text;
    last_part_bytes_ = line.text.size() + line.indent;
    return;
  }
  finish();
  if (!lacks_its_words(line.text)) {
    if (unwrapped_ || line.number > kLongestMail || !parse_log_line(line.text).from_kernel)
      return on_line_(line);
    unwrapped_ = line.text.size() > kTerminalColumns;
    if (unwrapped_) return on_line_(line);
  }
  held_ = line;
  text_ = line.text;
  last_part_bytes_ = text_.size();
}

void LineJoiner::finish() {
  if (text_.empty()) return;
  held_.text = text_;
  on_line_(held_);
  text_.clear();
}

}  // namespace gpudiag
