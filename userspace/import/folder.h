// Finds the traces in a folder.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace gpudiag {

struct InputFiles {
  std::vector<std::string> paths;
  std::vector<std::string> left_out;  // Files beside those of a folder.
  std::vector<std::string> repeated;  // Further names of a file in `paths`.
  int64_t unread = 0;                 // Those of `left_out` that seem to be one more rank's, never finished.
};

// What is left of a path without its digits. The files of a job's ranks share that.
std::string series_of(std::string_view path);

// `paths`, with each folder replaced by the traces in it, or else by its captures, or else by gpudiag's
// exports, or else by what its subfolders hold. Of files that differ only in their extension, such as a
// report and its export, one is taken. Fails for a folder with nothing to read.
Result<InputFiles> expand_folders(const std::vector<std::string>& paths);

}  // namespace gpudiag
