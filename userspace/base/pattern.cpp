#include "base/pattern.h"

#include <charconv>
#include <limits>

#include "base/text.h"

namespace gpudiag {
namespace {

[[gnu::always_inline]] inline size_t run_length(std::string_view text, auto belongs) {
  size_t length = 0;
  while (length < text.size() && belongs(text[length])) ++length;
  return length;
}

GPUDIAG_PER_LINE size_t capture_length(char type, std::string_view text) {
  switch (type) {
    case 'd':
      return run_length(text, is_digit);
    case 'x':
      return run_length(text, is_hex_digit);
    case 'f':
      return run_length(text, [](char c) { return is_digit(c) || c == '.'; });
    case 'a': {
      size_t length = run_length(text, [](char c) { return is_hex_digit(c) || c == ':' || c == '.'; });
      while (length > 0 && !is_hex_digit(text[length - 1])) --length;
      return length;
    }
    default:
      return run_length(text, [](char c) { return !is_blank(c); });
  }
}

// Recurses once for each %* in the pattern.
bool match_from(std::string_view text, std::string_view pattern, size_t index, Match& match) {
  while (!pattern.empty()) {
    if (pattern[0] != '%') {
      if (text.empty() || (text[0] != pattern[0] && (pattern[0] != ' ' || text[0] != '\t'))) return false;
      text.remove_prefix(pattern[0] == ' ' ? run_length(text, is_blank) : 1);
      pattern.remove_prefix(1);
      continue;
    }
    const char type = pattern[1];
    pattern.remove_prefix(2);
    if (type == '*') {
      const bool before_literal = !pattern.empty() && pattern[0] != '%' && pattern[0] != ' ';
      for (size_t length = 0; length <= text.size(); ++length) {
        if (before_literal && (length == text.size() || text[length] != pattern[0])) continue;
        match.captures.at(index) = text.substr(0, length);
        if (match_from(text.substr(length), pattern, index + 1, match)) return true;
      }
      return false;
    }
    if (type == 'x' && text.starts_with("0x")) text.remove_prefix(2);
    const size_t length = capture_length(type, text);
    if (length == 0) return false;
    match.captures.at(index++) = text.substr(0, length);
    text.remove_prefix(length);
  }
  match.rest = text;
  return true;
}

}  // namespace

GPUDIAG_PER_LINE int Match::number(size_t index) const {
  return parse_int<int>(text(index)).value_or(std::numeric_limits<int>::max());
}

uint64_t Match::hex(size_t index) const {
  return parse_int<uint64_t>(text(index), 16).value_or(std::numeric_limits<uint64_t>::max());
}

double Match::real(size_t index) const {
  double value = 0;
  std::from_chars(text(index).data(), text(index).data() + text(index).size(), value);
  return value;
}

std::optional<Match> match_each_character(std::string_view text, std::string_view pattern) {
  std::optional<Match> match(std::in_place);
  if (!match_from(text, pattern, 0, *match)) match.reset();
  return match;
}

std::optional<Match> match_anywhere(std::string_view text, std::string_view pattern) {
  const std::string_view head =
      pattern.substr(0, run_length(pattern, [](char c) { return c != ' ' && c != '%'; }));
  for (size_t at = find_text(text, head); at != std::string_view::npos; at = find_text(text, head)) {
    if (auto match = match_start(text.substr(at), pattern)) return match;
    if (at == text.size()) break;
    text.remove_prefix(at + 1);
  }
  return std::nullopt;
}

}  // namespace gpudiag
