#include "bundle/identifiers.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "base/pattern.h"
#include "base/text.h"
#include "model/pci_address.h"

namespace gpudiag {
namespace {

// Each of these takes the text from the start of a word, and gives the span to mask; an empty one for none.
struct Span {
  size_t start = 0;
  size_t end = 0;
};

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }

size_t end_of_run(std::string_view text, size_t at, std::string_view also) {
  while (at < text.size() && (is_alphanumeric(text[at]) || also.find(text[at]) != std::string_view::npos))
    ++at;
  return at;
}

// In `shape`, an h is a hex digit.
bool has_shape(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() &&
         std::equal(shape.begin(), shape.end(), text.begin(),
                    [](char want, char c) { return want == 'h' ? is_hex_digit(c) : want == c; });
}

// The length of `label` at the start of `text`, or 0. Case is ignored, and a blank in the label may be left
// out or be written as _ or -.
size_t length_of_label(std::string_view text, std::string_view label) {
  size_t at = 0;
  for (const char want : label) {
    if (at == text.size()) return 0;
    if (want == ' ') {
      at += contains(" _-", text.substr(at, 1)) ? 1 : 0;
    } else if (std::tolower(static_cast<unsigned char>(text[at++])) != want) {
      return 0;
    }
  }
  return at;
}

// What lies between a label and its value. The label may be the end of a word, as in "clusterUuid".
Span find_gap_after(std::string_view text, std::string_view label) {
  for (size_t at = 0; at < text.size() && is_alphanumeric(text[at]); ++at) {
    if (at > 0 && (!is_capital(text[at]) || is_capital(text[at - 1]))) continue;
    const size_t length = length_of_label(text.substr(at), label);
    if (length == 0) continue;
    const size_t end = std::min(text.find_first_not_of(" \t:=#.\"'([{", at + length), text.size());
    if (end > at + length) return {at + length, end};
  }
  return {};
}

// Other forms than the usual one need a label.
Span find_uuid(std::string_view text) {
  constexpr std::string_view kShape = "hhhhhhhh-hhhh-hhhh-hhhh-hhhhhhhhhhhh";
  if (has_shape(text, kShape)) return {0, kShape.size()};
  for (const std::string_view label : {"uuid", "partuuid"}) {
    const size_t start = find_gap_after(text, label).end;
    if (start == 0) continue;
    const std::string_view value = text.substr(start, end_of_run(text, start, "-") - start);
    if (value.size() >= 8 && value.find_first_not_of("0123456789abcdefABCDEFx-") == std::string_view::npos)
      return {start, start + value.size()};
  }
  return {};
}

// A row of a dump can hold anything. The first of a display's EDID has its serial number.
Span find_row_of_bytes(std::string_view text) {
  constexpr int kBytesInRow = 16;
  size_t end = 0;
  int bytes = 0;
  for (size_t at = 0; has_shape(text.substr(at), "hh") && end_of_run(text, at, ":") == at + 2; ++bytes) {
    end = at + 2;
    at = std::min(text.find_first_not_of(' ', end), text.size());
  }
  return {0, bytes >= kBytesInRow ? end : 0};
}

Span find_mac_address(std::string_view text) {
  // With digits alone, this is the date in the version of a BIOS.
  constexpr std::string_view kDotted = "hhhh.hhhh.hhhh";
  if (has_shape(text, kDotted) && text.find_first_not_of("0123456789.") < kDotted.size())
    return {0, kDotted.size()};
  for (const std::string_view shape :
       {"hh:hh:hh:hh:hh:hh", "hh-hh-hh-hh-hh-hh", "enxhhhhhhhhhhhh", "wlxhhhhhhhhhhhh"}) {
    if (!has_shape(text, shape)) continue;
    size_t end = shape.size();
    while (has_shape(text.substr(end), ":hh") || has_shape(text.substr(end), "-hh")) end += 3;
    return {0, end};
  }
  return {};
}

Span find_ip_address(std::string_view text) {
  const auto parses = [](int family, std::string_view word) {
    in6_addr address{};
    return inet_pton(family, std::string(word).c_str(), &address) == 1;
  };
  const auto word = [&](std::string_view also) {
    const std::string_view run = text.substr(0, end_of_run(text.substr(0, 64), 0, also));
    return run.ends_with("::") ? run : run.substr(0, run.find_last_not_of(also) + 1);
  };
  if (!is_hex_digit(text[0])) return {};
  if (const std::string_view six = word(":."); contains(six, ":") && parses(AF_INET6, six))
    return {0, six.size()};
  const std::string_view four = word(".");
  return {0, parses(AF_INET, four) ? four.size() : 0};
}

// Also the "user@host" of whoever built the kernel or the driver.
Span find_mail_address(std::string_view text) {
  const size_t at = end_of_run(text.substr(0, 100), 0, "._-+");
  if (!text.substr(at).starts_with('@')) return {};
  const size_t end = end_of_run(text, at + 1, "._-");
  return {0, end > at + 1 && !text.substr(at + 1).starts_with("0x") ? end : 0};
}

Span find_home_folder(std::string_view text) {
  if (!text.starts_with("home/")) return {};
  return {5, end_of_run(text, 5, "._-")};
}

// A number may come in parts, as in "0x1234, 0x5678" and "00 1b 21", or beside another that it is compared
// with.
size_t end_of_serial(std::string_view text, size_t end) {
  for (;;) {
    size_t start = std::min(text.find_first_not_of(" ,->.", end), text.size());
    for (const std::string_view words : {"does not match ", "instead of ", "!= ", "vs "})
      start += text.substr(start).starts_with(words) ? words.size() : 0;
    const size_t next = end_of_run(text, start, "-_:");
    const std::string_view part = text.substr(start, next - start);
    const bool numeric = std::ranges::any_of(part, is_digit) || (part.size() == 2 && has_shape(part, "hh"));
    // A PCI address begins the next thought.
    if (!numeric || parse_pci_address(text.substr(start, 12))) return end;
    end = next;
  }
}

// Whoever made the board, the display or the disk chose these words.
Span find_serial_in_words(std::string_view text) {
  for (const std::string_view label : {"fru text", "serial number string"}) {
    if (const Span gap = find_gap_after(text, label); gap.end > 0)
      return {gap.end, std::min(text.find('\n', gap.end), text.size())};
  }
  // The root disk may be given by any of its ids and labels.
  constexpr std::string_view kRootDisk = "root fs on \"";
  if (!text.starts_with(kRootDisk)) return {};
  return {kRootDisk.size(), std::min(text.find_first_of("\"\n", kRootDisk.size()), text.size())};
}

constexpr size_t kShortestSerial = 4;

// One without a digit is told from a sentence that goes on by its capitals, or by a sign after the label.
Span find_serial_word(std::string_view text) {
  for (const std::string_view label :
       {"serial number is", "serial number", "serial num", "serial no", "serial", "s/n", "sn", "service tag",
        "asset tag", "nqn", "subnqn", "subsysnqn", "hostnqn", "wwid"}) {
    const Span gap = find_gap_after(text, label);
    if (gap.end == 0) continue;
    const std::string_view run = text.substr(0, end_of_run(text, gap.end, "-_:./"));
    const size_t end = end_of_serial(text, std::max(run.find_last_not_of('.') + 1, gap.end));
    const std::string_view value = text.substr(gap.end, end - gap.end);
    if (value.size() >= kShortestSerial &&
        (contains(label, "number") || contains_any(text.substr(gap.start, gap.end - gap.start), {":", "="}) ||
         std::ranges::any_of(value, is_digit) || std::ranges::all_of(value, is_capital)))
      return {gap.end, end};
  }
  return {};
}

// A KSV is a display's HDCP key. AMD's drivers name the GPUs of a hive, and the hive, by ids that are unique.
Span find_serial_number(std::string_view text) {
  for (const std::string_view label :
       {"dsn", "lower dw", "upper dw", "uid", "guid", "nguid", "eui", "unique id", "pdi", "ppin", "mac",
        "wwn", "aksv", "bksv", "raw product id", "hive", "xgmi: node", "failure on device"}) {
    const size_t start = find_gap_after(text, label).end;
    if (start == 0 || parse_pci_address(text.substr(start, 12)) ||
        length_of_label(text.substr(start), "crc") > 0)
      continue;
    const size_t end = end_of_serial(text, end_of_run(text, start, "-_:"));
    const std::string_view value = text.substr(start, end - start);
    if (value.size() >= kShortestSerial && std::ranges::any_of(value, is_digit)) return {start, end};
  }
  return {};
}

struct IdentifierKind {
  Span (*find)(std::string_view);
  std::string_view mask;
  const char* counter;
};

constexpr IdentifierKind kIdentifierKinds[] = {
    {find_uuid, "[UUID]", "uuids"},
    {find_serial_in_words, "[SERIAL]", "serials"},
    {find_serial_word, "[SERIAL]", "serials"},
    {find_serial_number, "[SERIAL]", "serials"},
    {find_row_of_bytes, "[BYTES]", "serials"},
    {find_mac_address, "[MAC]", "addresses"},
    {find_ip_address, "[IP]", "addresses"},
    {find_mail_address, "[USER]@[HOST]", "user_names"},
    {find_home_folder, "[USER]", "user_names"},
};

}  // namespace

std::string mask_identifiers(std::string_view text, std::map<std::string, int64_t>& counts) {
  std::string masked;
  while (!text.empty()) {
    // The parts of a dotted number are not words of their own.
    size_t length =
        is_digit(text[0]) ? end_of_run(text, 0, ".") : std::max<size_t>(end_of_run(text, 0, ""), 1);
    std::string_view kept = text.substr(0, length);
    std::string_view mask;
    for (const IdentifierKind& kind : kIdentifierKinds) {
      const Span span = is_alphanumeric(text[0]) ? kind.find(text) : Span{};
      if (span.end <= span.start) continue;
      kept = text.substr(0, span.start);
      mask = kind.mask;
      length = span.end;
      ++counts[kind.counter];
      break;
    }
    masked += kept;
    masked += mask;
    text.remove_prefix(length);
  }
  return masked;
}

}  // namespace gpudiag
