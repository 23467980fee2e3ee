// Matches the fixed message forms of other programs, much as scanf does, and far faster than a regular
// expression. In a pattern, a space stands for any run of blanks, and these capture:
//   %d decimal digits    %x hex digits, after an optional 0x    %f digits and dots
//   %a hex digits with the colons and dots between them, as in a PCI address
//   %w a run without blanks    %* as little of anything as lets the rest match
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpudiag {

struct Match {
  std::array<std::string_view, 8> captures;
  std::string_view rest;  // What follows the match.

  std::string_view text(size_t index) const { return captures.at(index); }
  // Values too large for the result saturate.
  int number(size_t index) const;
  uint64_t hex(size_t index) const;
  double real(size_t index) const;
};

// The part of match_start that is not inline.
std::optional<Match> match_each_character(std::string_view text, std::string_view pattern);

// Matches at the start of `text`.
inline std::optional<Match> match_start(std::string_view text, std::string_view pattern) {
  // Most tries fail at the first or second character, and are not worth a call.
  const auto is_literal = [&](size_t at) {
    return at < pattern.size() && pattern[at] != '%' && pattern[at] != ' ';
  };
  if (text.empty() || (is_literal(0) && text[0] != pattern[0])) return std::nullopt;
  if (is_literal(0) && is_literal(1) && (text.size() < 2 || text[1] != pattern[1])) return std::nullopt;
  return match_each_character(text, pattern);
}

// Finds the first match. The pattern must begin with literal text.
std::optional<Match> match_anywhere(std::string_view text, std::string_view pattern);

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }

}  // namespace gpudiag
