#include "cli/output_kinds.h"

#include <algorithm>

#include "base/text.h"
#include "import/formats.h"
#include "import/monitor_log.h"
#include "render/query/query.h"
#include "render/query/views.h"
#include "store/capture_reader.h"

namespace gpudiag {
namespace {

std::function<bool(const ExistingFile&)> marked_by(std::string_view start, std::string_view later = "") {
  return [=](const ExistingFile& file) {
    return file.head.starts_with(start) && (later.empty() || contains(file.head, later));
  };
}

// By its first line. A view of an earlier release had fewer columns.
bool is_csv_of_a_view(std::string_view head) {
  const std::vector<std::string_view> cells = split(head.substr(0, head.find('\n')), ',');
  return cells.size() > 1 && std::ranges::any_of(query::views(), [&](const query::View& view) {
           const auto rows = query::Query::prepare(Capture(), fmt::format("SELECT * FROM {}", view.name));
           const std::vector<std::string> names = rows ? rows->column_names() : std::vector<std::string>();
           return cells.size() * 2 > names.size() && std::ranges::all_of(cells, [&](std::string_view cell) {
                    return std::ranges::count(names, cell) > 0;
                  });
         });
}

bool is_folded_stacks(std::string_view head) {
  const size_t end = head.rfind('\n');
  return end != head.npos && std::ranges::all_of(split(head.substr(0, end), '\n'), [](std::string_view line) {
           return contains(line, " ") && parse_int(line.substr(line.rfind(' ') + 1)) > 0;
         });
}

// An empty packet that starts sequence 1, and then the descriptor of a track.
bool is_our_perfetto_trace(std::string_view head) {
  return head.starts_with("\x0a\x04\x50\x01\x68\x01") &&
         (head.size() == 6 || contains(head.substr(6, 8), "\x50\x01\xe2\x03"));
}

}  // namespace

OutputKind recording_output() {
  return {"an earlier recording",
          [](const ExistingFile& file) { return has_capture_header(file.head) && !was_imported(file.path); }};
}

OutputKind import_output() {
  return {"an earlier import",
          [](const ExistingFile& file) { return has_capture_header(file.head) && was_imported(file.path); }};
}

OutputKind report_page_output() {
  return {"an earlier page of gpudiag report", marked_by("<!DOCTYPE html>", "<title>gpudiag: ")};
}

OutputKind eye_page_output() {
  return {"an earlier page of gpudiag margin", marked_by("<!doctype html>", "Time runs across and voltage")};
}

OutputKind export_output(const bool& folded) {
  return {"an earlier export", [&folded](const ExistingFile& file) {
            return is_our_perfetto_trace(file.head) || is_our_chrome_trace(file.head) ||
                   marked_by(R"(<svg xmlns="http://www.w3.org/2000/svg" class="flame")")(file) ||
                   (folded && is_folded_stacks(file.head)) || is_csv_of_a_view(file.head);
          }};
}

OutputKind bundle_output() {
  return {.what = "an earlier bundle", .matches = marked_by("gpudiag-bundle/"), .gzipped = true};
}

OutputKind junit_output() {
  return {"an earlier JUnit file of gpudiag", marked_by("<?xml", "<testsuites name=\"gpudiag ")};
}

OutputKind monitor_log_output() { return {"a monitor's log", marked_by(kMonitorLogMagic)}; }

OutputKind metrics_output() { return {"a file of gpudiag's metrics", marked_by("# HELP gpudiag_")}; }

OutputKind transcript_output() {
  return {"an earlier transcript", marked_by("> ", "-gdb-set breakpoint pending on\n")};
}

std::string_view describe_existing(const ExistingFile& file) {
  if (file.head.starts_with("\177ELF") || file.head.starts_with("#!")) return "a program";
  if (has_capture_header(file.head))
    return file.gzipped              ? "a packed capture"
           : was_imported(file.path) ? "an imported capture"
                                     : "a recording";
  if (is_monitor_log(file.head)) return "a monitor's log";
  if (bundle_output().matches(file)) return "a bundle";
  const FileFormat format = format_of(file.head, file.path);
  if (format == FileFormat::kSqlite) return "a database";
  if (format == FileFormat::kOtherJson) return contains(file.head, "\"traceEvents\"") ? "a trace" : "";
  return format == FileFormat::kUnknown ? "" : "a trace";
}

}  // namespace gpudiag
