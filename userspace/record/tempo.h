#pragma once

#include <cstdint>

namespace gpudiag {

// How closely the collector looks at a sampled program just now.
enum class Tempo : uint8_t {
  kUsual,
  kEased,    // It launches back to back, and every look holds it up.
  kHurried,  // A long window is open, or about to open.
};

}  // namespace gpudiag
