#pragma once

#include <vector>

#include "base/file.h"
#include "read/line.h"

namespace gpudiag::bringup {

// The lines of a small file that are not blank, each with its number, however an editor saved it.
inline Result<std::vector<Evidence>> read_text_lines(const std::string& path) {
  GPUDIAG_TRY(const std::string bytes, read_file(path));
  std::vector<Evidence> lines;
  LineSplitter splitter(path, [&](const Line& line) {
    if (!line.text.empty()) lines.push_back({path, line.evidence().line, std::string(line.text)});
  });
  splitter.feed(bytes);
  splitter.finish();
  return lines;
}

}  // namespace gpudiag::bringup
