#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace gpudiag {

// Replaces what can be told by its form: UUIDs, serial numbers, dumps of bytes, MAC, IP and mail addresses,
// and home folders. PCI addresses and version numbers stay. Adds to `counts` by kind.
std::string mask_identifiers(std::string_view text, std::map<std::string, int64_t>& counts);

}  // namespace gpudiag
