#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpudiag {

struct PciAddress {
  uint32_t domain = 0;
  uint8_t bus = 0;
  uint8_t device = 0;
  uint8_t function = 0;

  // Function 0 of the same device: the GPU, given its audio function.
  PciAddress slot() const { return {domain, bus, device, 0}; }
  std::string str() const;  // "0000:01:00.0"
  uint64_t number() const {
    return uint64_t{domain} << 24 | uint64_t{bus} << 16 | uint64_t{device} << 8 | function;
  }

  friend bool operator==(const PciAddress&, const PciAddress&) = default;
  friend std::strong_ordering operator<=>(PciAddress a, PciAddress b) { return a.number() <=> b.number(); }
};

// Stands for a device whose address the input leaves out, as in `lspci -vv | grep LnkSta`.
constexpr PciAddress kUnknownAddress{0xffffffff, 0xff, 0, 0};

// Takes "0000:01:00.0", lspci's "01:00.0", nvidia-smi's "00000000:0A:00.0" and an Xid's "0000:01:00".
std::optional<PciAddress> parse_pci_address(std::string_view text);

// From the 16 bits that name a function in a PCIe packet.
PciAddress pci_address_of_requester(uint32_t domain, uint16_t requester_id);

}  // namespace gpudiag
