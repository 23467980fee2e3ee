// Takes the fields out of `rocm-smi --json` and `amd-smi --json`, under the names of those tools' plain
// output.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "read/line.h"

namespace gpudiag {

struct AmdJsonField {
  int gpu = 0;
  std::string section;
  std::string key;
  std::string value;  // With its unit.
  Line line;          // Its text is the field alone, since one line may hold the whole document.
};

class AmdJsonReader {
 public:
  using OnField = std::function<void(const AmdJsonField&)>;

  // Returns whether the line is of such a document. Its fields come when it has ended.
  bool read(const Line& line, const OnField& on_field);
  // Of a document that was cut short, the fields before the cut count.
  void finish(const OnField& on_field);

 private:
  std::string source_;
  std::string text_;
  std::vector<std::pair<size_t, int64_t>> line_ends_;  // Offsets into text_, and line numbers.
  bool names_gpu_ = false;
};

}  // namespace gpudiag
