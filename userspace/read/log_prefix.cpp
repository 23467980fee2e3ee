#include "read/log_prefix.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "read/host_labels.h"

namespace gpudiag {
namespace {

constexpr size_t kLongestPrefix = 160;

// The digits after a decimal mark, as nanoseconds.
int64_t fraction_ns(std::string_view digits) {
  constexpr size_t kDigitsOfNs = 9;
  int64_t total = 0;
  size_t count = 0;
  for (; count < std::min(digits.size(), kDigitsOfNs) && is_digit(digits[count]); ++count)
    total = total * 10 + (digits[count] - '0');
  for (; count < kDigitsOfNs; ++count) total *= 10;
  return total;
}

struct Seconds {
  int64_t ns;
  size_t decimals;
};

// "12.345678" or "12,345678", up to a blank or the end.
std::optional<Seconds> parse_seconds(std::string_view text) {
  size_t mark = 0;
  int64_t whole = 0;
  for (; mark < text.size() && is_digit(text[mark]); ++mark) {
    whole = whole * 10 + (text[mark] - '0');
    if (whole > UINT32_MAX) return std::nullopt;
  }
  if (mark == 0 || mark == text.size() || (text[mark] != '.' && text[mark] != ',')) return std::nullopt;
  size_t end = mark + 1;
  while (end < text.size() && is_digit(text[end])) ++end;
  if (end < text.size() && text[end] != ' ') return std::nullopt;
  return Seconds{whole * kSecond + fraction_ns(text.substr(mark + 1)), end - mark - 1};
}

// From 0, in English or another widely used language. A weekday comes first and may look like a month, as
// the French "mar." does, so the last word that fits counts.
std::optional<size_t> month_in(std::string_view date) {
  static constexpr std::array<std::string_view, 12> kMonths = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                               "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  static constexpr std::array<std::string_view, 12> kOtherStarts = {"jan jän ene gen sty янв",
                                                                    "feb fév fev lut фев",
                                                                    "mar mär mrt мар",
                                                                    "apr avr abr kwi апр",
                                                                    "mai may mag mei maj мая май",
                                                                    "jun juin giu cze июн",
                                                                    "jul juil lug lip июл",
                                                                    "aug aoû ago sie авг",
                                                                    "sep set wrz сен",
                                                                    "okt oct ott out paź окт",
                                                                    "nov lis ноя",
                                                                    "dez déc dec dic gru дек"};
  if (date.starts_with("20")) return std::nullopt;
  const auto* first = std::ranges::find(kMonths, date.substr(0, 3));
  if (first != kMonths.end() && date.size() > 4 && (is_digit(date[4]) || date[4] == ' '))
    return first - kMonths.begin();
  for (size_t month = 0; month < kMonths.size(); ++month) {
    if (contains(date, kMonths.at(month))) return month;
  }
  std::optional<size_t> found;
  for (const std::string_view word : split(date, ' ')) {
    if (const auto digits = match_start(word, "%d");
        digits && digits->number(0) >= 1 && digits->number(0) <= 12 &&
        (digits->rest.starts_with("月") || digits->rest.starts_with("월")))
      found = static_cast<size_t>(digits->number(0) - 1);
    if (word.size() < 3 || is_digit(word[0])) continue;
    const std::string lower = lower_case(word);
    for (size_t month = 0; month < kOtherStarts.size(); ++month) {
      for (const std::string_view start : split(kOtherStarts.at(month), ' ')) {
        if (lower.starts_with(start)) found = month;
      }
    }
  }
  return found;
}

int64_t day_number(std::string_view date) {
  static constexpr std::array<int, 12> kDaysBefore = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  if (const auto iso = match_anywhere(date, "20%d-%d-%d");
      iso && iso->number(1) >= 1 && iso->number(1) <= 12) {
    const int64_t year = iso->number(0) % 100;
    const int64_t leap_days = (year + (iso->number(1) > 2 ? 4 : 3)) / 4;
    return year * 365 + leap_days + kDaysBefore.at(static_cast<size_t>(iso->number(1) - 1)) +
           iso->number(2) % 32;
  }
  int64_t day = 0;
  if (const auto last = std::find_if(date.rbegin(), date.rend(), is_digit); last != date.rend())
    day = *last - '0' + (last + 1 != date.rend() && is_digit(last[1]) ? 10 * (last[1] - '0') : 0);
  const auto month = month_in(date);
  return month ? kDaysBefore.at(*month) + day : day;
}

// One of "[  12.345678]", "[  +0.000123]", "[Tue Mar 11 09:14:02 2025]" and the caller's "[  T123]".
bool take_bracket(LogLine& line) {
  if (!line.message.starts_with('[')) return false;
  const size_t end = line.message.substr(0, 64).find(']');
  if (end == std::string_view::npos) return false;
  const std::string_view inside = trim(line.message.substr(1, end - 1));
  const bool relative = inside.starts_with('+') || inside.starts_with('<');
  if (const auto seconds = parse_seconds(relative ? trim(inside.substr(1, inside.find('>') - 1)) : inside)) {
    (relative ? line.delta_ns : line.uptime_ns) = seconds->ns;
    line.from_kernel = line.from_kernel || seconds->decimals == 6;  // The X server's log has three.
    if (line.when.empty()) line.when = inside;
  } else if (const auto wall = inside.starts_with("drm") ? std::nullopt : find_wall_time_ns(inside)) {
    line.wall_ns = wall;
    line.when = inside;
    line.from_kernel = line.from_kernel || !is_digit(inside[0]);
  } else if (!match_start(inside, "T%d") && !match_start(inside, "C%d")) {
    return false;
  }
  line.message = trim(line.message.substr(end + 1));
  return true;
}

// "Mar 11 09:14:02 host kernel: " and its like.
bool take_syslog_header(LogLine& line) {
  const std::string_view head = line.message.substr(0, kLongestPrefix);
  if (!contains(head, "kernel")) return false;
  size_t tag = find_text(head, "kernel:");
  size_t tag_size = 7;
  if (tag == std::string_view::npos) {
    tag = head.find("kernel - - - ");
    tag_size = 12;
  }
  if (tag == std::string_view::npos || (tag > 0 && head[tag - 1] != ' ')) return false;
  const std::string_view header = trim(head.substr(0, tag));
  if (contains(header, ": ") || header.ends_with(':')) return false;  // The word is inside a message.
  const auto wall = find_wall_time_ns(header);
  const auto epoch = parse_seconds(header);
  if (!wall && !epoch && contains(header, " ")) return false;
  if (wall || epoch) {
    line.wall_ns = wall ? *wall : epoch->ns;
    const size_t host = header.rfind(' ');
    line.when = host != std::string_view::npos && !contains(header.substr(host), ":") ? header.substr(0, host)
                                                                                      : header;
  }
  line.from_kernel = true;
  line.message = trim(line.message.substr(tag + tag_size));
  return true;
}

// One record of `journalctl -o json`. Only what the kernel wrote needs no unescaping.
void take_journal_json(LogLine& line) {
  const std::string_view record = line.message;
  const auto field = [&](std::string_view key) {
    const size_t at = record.find(key);
    const size_t open = at == std::string_view::npos ? at : record.find('"', at + key.size());
    if (open == std::string_view::npos) return std::string_view();
    return record.substr(open + 1, record.find('"', open + 1) - open - 1);
  };
  if (field("\"_TRANSPORT\"") != "kernel") return;
  line.from_kernel = true;
  line.message = field("\"MESSAGE\"");
  line.level = parse_int<int>(field("\"PRIORITY\""));
  if (const auto us = parse_int(field("\"__MONOTONIC_TIMESTAMP\""));
      us >= 0 && us < kSecond * kSecond / 1000) {
    line.uptime_ns = *us * kMicrosecond;
  }
}

std::optional<int> level_named(std::string_view name) {
  constexpr std::string_view kNames[] = {"emerg", "alert", "crit", "err", "warn", "notice", "info", "debug"};
  const auto* found = std::ranges::find_if(kNames, [&](auto known) { return name.starts_with(known); });
  return found != std::end(kNames) ? std::optional(static_cast<int>(found - kNames)) : std::nullopt;
}

void take_leading_marks(LogLine& line) {
  std::string_view& text = line.message;
  if (text.starts_with('[')) return;
  // What grep puts first: a file name or a line number.
  if (const size_t bracket = text.substr(0, text.substr(0, kLongestPrefix).find(' ')).find('[');
      bracket != std::string_view::npos && bracket > 1 &&
      (text[bracket - 1] == ':' || text[bracket - 1] == '-') && !text.starts_with("DMAR")) {
    text.remove_prefix(bracket);
  }
  if (const auto level = match_start(text, "<%d>")) {
    line.level = level->number(0) & 7;
    text = level->rest;
  } else if (const auto named = match_start(text, "kern :%*: ")) {
    line.level = level_named(trim(named->text(0)));
    text = named->rest;
    line.from_kernel = true;
  } else if (text.starts_with("MESSAGE=")) {
    text.remove_prefix(8);
  } else if (text.starts_with("{\"") || text.starts_with("{ \"")) {
    take_journal_json(line);
  }
  if (text.empty() || !is_digit(text[0])) return;
  if (const auto kmsg = match_start(text.substr(0, kLongestPrefix), "%d,%d,%d%*;")) {
    const int64_t us = parse_int(kmsg->text(2)).value_or(0);
    line.uptime_ns = std::min(us, kSecond * kSecond / 1000) * kMicrosecond;
    line.from_kernel = true;
    line.level = kmsg->number(0) & 7;
    text.remove_prefix(static_cast<size_t>(kmsg->rest.data() - text.data()));
  }
}

// talosctl: "192.0.2.14: kern:     err: [2025-10-02T04:18:27.310442871Z]: "
bool take_talos_prefix(LogLine& line) {
  const auto match = match_anywhere(line.message.substr(0, kLongestPrefix), "kern: %w [%*]: ");
  if (!match) return false;
  line.wall_ns = find_wall_time_ns(match->text(1));
  if (!line.wall_ns) return false;
  line.when = match->text(1);
  line.from_kernel = true;
  line.level = level_named(match->text(0));
  line.message.remove_prefix(static_cast<size_t>(match->rest.data() - line.message.data()));
  return true;
}

// Where a driver's message starts: at its own tag, or at its name before a device's full address.
size_t find_driver_message(std::string_view text) {
  size_t start = std::string_view::npos;
  for (const std::string_view tag :
       {"NVRM: ", "[drm", "nvidia-modeset: ", "nvidia-nvswitch", "nvidia-uvm: ", "amdgpu: ", "x86/amd: ",
        "mce: [", "nouveau  [", "nouveau E[", "DMAR: [", "AMD-Vi: ", "thunderbolt 0-", "thunderbolt 1-"}) {
    start = std::min(start, find_text(text, tag));
  }
  for (size_t blank = text.find(' '); blank < start; blank = text.find(' ', blank + 1)) {
    const std::string_view address = text.substr(blank + 1, 13);
    if (address.size() < 13 || address[4] != ':' || address[10] != '.' || address[12] != ':') continue;
    const size_t word = text.substr(0, blank).find_last_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") + 1;
    const auto prose = {"", "device", "for", "at", "of", "on", "to", "from", "gpu", "vfio"};
    const bool whole = word == 0 || !std::isupper(static_cast<unsigned char>(text[word - 1]));
    if (whole && std::ranges::find(prose, text.substr(word, blank - word)) == prose.end()) return word;
  }
  return start;
}

// A collector or a writer put words of their own before a message that cannot be mistaken.
void take_unknown_prefix(LogLine& line) {
  const std::string_view head = line.message.substr(0, 2 * kLongestPrefix);
  if (const size_t bracket = find_text(head, " ["); bracket != std::string_view::npos) {
    LogLine inner;
    inner.message = line.message.substr(bracket + 1);
    if (take_bracket(inner) && inner.uptime_ns && inner.from_kernel) line = inner;
  }
  if (line.from_kernel || take_talos_prefix(line)) return;
  const size_t start = find_driver_message(head);
  if (start == std::string_view::npos || start == 0) return;
  const std::string_view prefix = trim(head.substr(0, start));
  if (contains_any(prefix, {"(EE)", "(WW)", "(II)"})) return;  // The X server has a "[drm]" of its own.
  if (!line.wall_ns) line.wall_ns = find_wall_time_ns(prefix);
  // Without a time or a label, what comes first may be the start of the kernel's own message.
  if (!line.wall_ns && !head.substr(start).starts_with("NVRM: ") &&
      !contains(head.substr(start, 40), " 0000:") &&
      !without_host_label(head).starts_with(head.substr(start)))
    return;
  if (const auto iso = match_anywhere(prefix, "20%d-%d-%w");
      iso && line.wall_ns && contains(iso->text(2), "T"))
    line.when = std::string_view(iso->text(0).data() - 2, iso->rest.data());
  line.message.remove_prefix(start);
}

}  // namespace

void Calendar::correct(LogLine& line) {
  if (!line.wall_ns) return;
  const auto month = month_in(line.when);
  if (in_december_ && month == 0U) missed_days_ += 365;
  if (on_leap_day_ && month == 2U) ++missed_days_;
  in_december_ = month == 11U;
  on_leap_day_ = month == 1U && (contains(line.when, " 29 ") || contains(line.when, "Feb29"));
  constexpr int64_t kMostDays = int64_t{100} * 365;  // Against overflow.
  constexpr int64_t kDayNs = int64_t{24} * 3600 * kSecond;
  *line.wall_ns += std::min(missed_days_, kMostDays) * kDayNs;
}

GPUDIAG_PER_LINE std::optional<int64_t> find_wall_time_ns(std::string_view text) {
  const auto two_digits = [&](size_t at) -> std::optional<int64_t> {
    if (at + 2 > text.size() || !is_digit(text[at]) || !is_digit(text[at + 1])) return std::nullopt;
    return (text[at] - '0') * 10 + (text[at + 1] - '0');
  };
  for (size_t colon = text.find(':', 2); colon != std::string_view::npos; colon = text.find(':', colon + 1)) {
    const auto hours = two_digits(colon - 2);
    const auto minutes = two_digits(colon + 1);
    if (!hours || !minutes || *hours > 23 || (colon > 2 && is_digit(text[colon - 3]))) continue;
    int64_t ns = ((day_number(text.substr(0, colon - 2)) * 24 + *hours) * 60 + *minutes) * 60 * kSecond;
    if (const auto seconds = two_digits(colon + 4); seconds && text[colon + 3] == ':') {
      ns += *seconds * kSecond;
      if (colon + 6 < text.size() && (text[colon + 6] == '.' || text[colon + 6] == ','))
        ns += fraction_ns(text.substr(colon + 7));
    }
    return ns;
  }
  return std::nullopt;
}

GPUDIAG_PER_LINE LogLine parse_log_line(std::string_view text) {
  LogLine line;
  line.message = text;
  take_leading_marks(line);
  while (take_bracket(line)) {
  }
  if (!take_syslog_header(line) && !line.message.empty() && is_digit(line.message[0])) {
    // `dmesg --time-format iso`, which alone puts a comma before the microseconds.
    if (const auto iso = match_start(line.message, "%d-%d-%dT%d:%d:%d,%w ")) {
      line.when = trim(line.message.substr(0, line.message.size() - iso->rest.size()));
      line.wall_ns = find_wall_time_ns(line.when);
      line.from_kernel = true;
      line.message = iso->rest;
    }
  }
  if (const auto repeated = match_start(line.message, "message repeated %d times: [")) {
    line.repeats = repeated->number(0);
    line.message = trim(repeated->rest.substr(0, repeated->rest.rfind(']')));
  }
  while (take_bracket(line)) {
  }
  if (!line.from_kernel && !line.uptime_ns) take_unknown_prefix(line);
  return line;
}

}  // namespace gpudiag
