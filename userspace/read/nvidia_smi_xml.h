// Turns `nvidia-smi -q -x` into the lines of `nvidia-smi -q`, which has the same fields under other names.
// It goes tag by tag, since a paste is seldom a whole document.
#pragma once

#include <functional>
#include <string_view>

namespace gpudiag {

class NvidiaXmlTranslator {
 public:
  // Returns whether `text` is a line of that XML.
  bool translate(std::string_view text, const std::function<void(std::string_view)>& on_line);

 private:
  bool in_log_ = false;
  bool in_mig_devices_ = false;  // Their memory is not the GPU's.
};

}  // namespace gpudiag
