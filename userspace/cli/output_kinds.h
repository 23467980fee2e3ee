// How each command knows its own earlier output, which is all that it replaces without --force.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpudiag {

struct ExistingFile {
  std::string path;
  std::string_view head;  // Its first bytes, unpacked.
  bool gzipped = false;
};

struct OutputKind {
  std::string_view what;  // Completes "it is not".
  std::function<bool(const ExistingFile&)> matches;
  bool gzipped = false;
};

OutputKind recording_output();
OutputKind import_output();
OutputKind report_page_output();
OutputKind eye_page_output();
// Folded stacks bear no mark, so they count only while `folded`, which is read after parsing, is set.
OutputKind export_output(const bool& folded);
OutputKind bundle_output();
OutputKind junit_output();
OutputKind monitor_log_output();
OutputKind metrics_output();
OutputKind transcript_output();

// "a recording", "a trace", "a program" and so on, or nothing.
std::string_view describe_existing(const ExistingFile& file);

}  // namespace gpudiag
