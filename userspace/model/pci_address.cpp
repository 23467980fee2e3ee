#include "model/pci_address.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gpudiag {

std::string PciAddress::str() const {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

GPUDIAG_PER_LINE std::optional<PciAddress> parse_pci_address(std::string_view text) {
  PciAddress address;
  const bool has_function = text.size() > 2 && text[text.size() - 2] == '.';
  if (has_function) {
    if (text.back() < '0' || text.back() > '7') return std::nullopt;
    address.function = static_cast<uint8_t>(text.back() - '0');
    text.remove_suffix(2);
  }
  if (text.size() < 5 || text[text.size() - 3] != ':') return std::nullopt;
  const auto bus = parse_int<uint8_t>(text.substr(text.size() - 5, 2), 16);
  const auto device = parse_int<uint8_t>(text.substr(text.size() - 2), 16);
  if (!bus || !device || *device > 0x1f) return std::nullopt;
  address.bus = *bus;
  address.device = *device;
  text.remove_suffix(5);
  if (text.empty()) return has_function ? std::optional(address) : std::nullopt;
  if (text.size() < 5 || text.size() > 9 || text.back() != ':') return std::nullopt;
  const auto domain = parse_int<uint32_t>(text.substr(0, text.size() - 1), 16);
  if (!domain) return std::nullopt;
  address.domain = *domain;
  return address;
}

PciAddress pci_address_of_requester(uint32_t domain, uint16_t requester_id) {
  return {domain, static_cast<uint8_t>(requester_id >> 8), static_cast<uint8_t>((requester_id >> 3) & 0x1f),
          static_cast<uint8_t>(requester_id & 7)};
}

}  // namespace gpudiag
