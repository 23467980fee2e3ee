// Keeps a slip on the command line from costing a file. Arguments::output() has it run before the command.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "cli/output_kinds.h"

namespace gpudiag {

struct NamedOutput {
  std::string option;
  std::string path;
  OutputKind kind;
  std::string next_input;  // The one that comes right after it on the command line, if any.
};

struct NamedInputs {
  std::vector<std::string> paths;  // A folder stands for the traces in it.
  bool whole_folders = false;      // Or for all that it holds.
  std::vector<std::string> words;  // Of a program to run. Any may name a file.
};

// Fails if an output is also an input or another output, or is being written. Without `force`, also fails if
// it holds anything but earlier output of its kind.
Result<> guard_outputs(const std::vector<NamedOutput>& outputs, const NamedInputs& inputs, bool force);

// A log is continued, so what --force has let pass must go first. For when nothing else can be refused.
Result<> make_way_for_log(const std::string& path);

}  // namespace gpudiag
