#include "read/host_labels.h"

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "machine/kernel_messages.h"
#include "read/log_prefix.h"

namespace gpudiag {
namespace {

constexpr size_t kLongestHost = 64;
constexpr std::string_view kHostLetters = "abcdefghijklmnopqrstuvwxyz0123456789-._";

// The "node01" of "node01: ...", unless that is a line's number, a dump's offset or a program that speaks of
// GPUs.
std::string_view label_of(std::string_view text) {
  const size_t end = text.substr(0, kLongestHost).find_first_not_of(kHostLetters);
  if (end == std::string_view::npos || text[end] != ':' ||
      (end + 1 < text.size() && !is_blank(text[end + 1])))
    return {};
  const std::string_view label = text.substr(0, end);
  if (std::ranges::all_of(label, is_hex_digit) &&
      (std::ranges::all_of(label, is_digit) || match_start(text, "%x: %x %x %x %x")))
    return {};
  return gpu_vendor_of_driver(label) || label.starts_with("nvidia-") || label.starts_with("qemu") ||
                 label == "kernel"
             ? ""
             : label;
}

// A digit tells a host from a field's name, and so does a kernel's timestamp after it.
bool starts_with_host(std::string_view text) {
  const std::string_view label = label_of(text);
  return !label.empty() &&
         (std::ranges::any_of(label, is_digit) ||
          (text.substr(label.size()).starts_with(": [") && parse_log_line(text).from_kernel));
}

}  // namespace

HostLabels::HostLabels(std::string_view head) {
  int64_t lead = 0;  // Of the lines with a host over those without.
  bool asked_many = false;
  for (const std::string_view line : split(head, '\n')) {
    const std::string_view text = trim(line);
    if (const std::string_view command = command_after_prompt(text); !command.empty()) {
      asked_many = asked_many || contains_any(command, {"pdsh ", "clush "});
    } else if (!text.empty()) {
      const bool has_host = asked_many ? !label_of(text).empty() : starts_with_host(text);
      if (has_host) hosts_.emplace(label_of(text));
      lead += has_host ? 1 : -1;
    }
  }
  labelled_ = lead > 0;
}

std::string_view HostLabels::take(Line& line) {
  if (!labelled_) {
    if (after_rule_ || line.text.starts_with('-') || !between_rules_.empty()) follow_headings(line.text);
    return heading_;
  }
  const std::string_view label = label_of(line.text);
  if (!hosts_.contains(label) && !starts_with_host(line.text)) return {};
  const std::string_view rest = line.text.substr(std::min(label.size() + 2, line.text.size()));
  line.text = trim(rest);
  line.indent = rest.size() - line.text.size();
  return label;
}

// dshbak and `clush -b` put "node[01-04]" or "node[01-04] (4)" between two short rules.
void HostLabels::follow_headings(std::string_view text) {
  const bool is_rule =
      (text.size() == 15 || text.size() == 16) && text.find_first_not_of('-') == std::string_view::npos;
  const std::string name = std::exchange(between_rules_, "");
  if (is_rule && !name.empty()) heading_ = name;
  if (std::exchange(after_rule_, is_rule && name.empty()) && !is_rule) {
    const std::string_view hosts = text.substr(0, text.find(" ("));
    const auto belongs = [](char c) {
      return contains(kHostLetters, {&c, 1}) || c == '[' || c == ']' || c == ',';
    };
    if (hosts.size() <= 4 * kLongestHost && std::ranges::all_of(hosts, belongs) &&
        std::ranges::any_of(hosts, is_digit))
      between_rules_ = hosts;
  }
}

std::string_view without_host_label(std::string_view text) {
  const std::string_view word = text.substr(0, text.substr(0, kLongestHost).find(' '));
  const bool label = word.size() < text.size() && word.ends_with(':') &&
                     std::ranges::any_of(word, is_digit) && word.find(':') + 1 == word.size();
  return label ? trim(text.substr(word.size())) : text;
}

}  // namespace gpudiag
