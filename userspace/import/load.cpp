#include "import/load.h"

#include <algorithm>

#include "base/file.h"
#include "base/input.h"
#include "base/text.h"
#include "import/folder.h"
#include "import/formats.h"
#include "import/kernel_trace/reader.h"
#include "import/kineto/reader.h"
#include "import/merge.h"
#include "import/monitor_log.h"
#include "import/nsys/reader.h"
#include "import/nsys/report_file.h"
#include "import/rocprof/json_reader.h"
#include "import/rocprof/rocpd_reader.h"
#include "import/sqlite_input.h"
#include "store/capture_reader.h"

namespace gpudiag {
namespace {

Result<NamedCapture> unnamed(Result<Capture> loaded) {
  GPUDIAG_TRY(Capture capture, std::move(loaded));
  return NamedCapture{.capture = std::move(capture)};
}

Result<NamedCapture> read_profiler_database(const SqliteInput& file) {
  const std::string& name = file.database.name();
  GPUDIAG_TRY(Tables tables, Tables::open(file));
  if (is_rocpd(tables)) return read_rocpd(tables);
  if (tables.has("StringTable") && !tables.has("StringIds") &&
      (tables.has("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL") || is_nsys_export(tables))) {
    return fail("cannot read {}: it is an nvprof database", name)
        .hint("run the program under gpudiag record, or nsys profile --trace=cuda,nvtx");
  }
  if (is_nsys_export(tables)) return unnamed(read_nsys_export(tables));
  if (tables.has("rocpd_op"))
    return fail("cannot read {}: it is a database of the RPD tracer", name).hint(kRocprofHint);
  if (file.missing_bytes > 0) return fail("cannot read {}: it is cut short before its list of tables", name);
  return fail("cannot read {}: it is a SQLite database, but not a capture or an Nsight Systems export", name)
      .hint(kReadableFormats);
}

Result<NamedCapture> load_sqlite(Input& input, const std::string& path) {
  GPUDIAG_TRY(const SqliteInput file, open_sqlite_input(input, path));
  GPUDIAG_TRY(const bool ours, is_capture(file.database));
  GPUDIAG_TRY(NamedCapture part, ours ? unnamed(read_capture(file.database, file.missing_bytes > 0))
                                      : read_profiler_database(file));
  if (file.missing_bytes > 0) {
    part.capture.count_lost(loss::kFileMissingBytes, file.missing_bytes);
    part.capture.add_note(
        {fmt::format("{} is cut short; only the records that are whole were read", input.name()),
         "copy or export the file again"});
  }
  return part;
}

Result<NamedCapture> load_nsys_report(Input& input, const std::string& path) {
  GPUDIAG_TRY(const TemporaryFolder scratch, TemporaryFolder::create());
  GPUDIAG_TRY(const std::string exported, export_nsys_report(input, path, scratch.path()));
  GPUDIAG_TRY(Database database, Database::open_untrusted(exported, input.name()));
  return read_profiler_database({.database = std::move(database)});
}

Result<NamedCapture> load_by_content(Input& input, const std::string& path, LogDetail detail) {
  GPUDIAG_TRY(const std::string_view head, input.peek(kRecognitionBytes));
  switch (format_of(head, path)) {
    case FileFormat::kSqlite:
      return load_sqlite(input, path);
    case FileFormat::kMonitorLog:
      return unnamed(read_monitor_log(input, detail));
    case FileFormat::kRocprofJson:
      return read_rocprof_json(input);
    case FileFormat::kOtherJson:
      return unnamed(read_kineto_trace(input));
    case FileFormat::kNsysReport:
      return load_nsys_report(input, path);
    case FileFormat::kKernelTrace:
      return unnamed(read_kernel_trace(input, path));
    case FileFormat::kUnknown:
      break;
  }
  if (head.empty() && input.truncated())
    return fail("cannot read {}: its gzip data ends before any content", input.name());
  if (head.empty()) return fail("cannot read {}: it is empty", input.name());
  if (const std::optional<Error> lookalike = describe_lookalike(head, input.name())) return fail(*lookalike);
  return fail("cannot read {}: it is not a capture or a trace", input.name()).hint(kReadableFormats);
}

Result<NamedCapture> load_part(const std::string& path, LogDetail detail) {
  GPUDIAG_TRY(Input input, Input::open(path));
  GPUDIAG_TRY(NamedCapture part, load_by_content(input, path, detail));
  part.path = path;
  if (!part.capture.info.producer.starts_with("gpudiag")) {
    for (Process& process : part.capture.processes) {
      if (process.source.empty()) process.source = file_name_of(input.name());
    }
  }
  return part;
}

std::string list_of_names(const std::vector<std::string>& paths) {
  constexpr size_t kMostNamed = 5;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(paths.size(), kMostNamed); ++i) names.push_back(file_name_of(paths[i]));
  if (paths.size() > kMostNamed) names.push_back(fmt::format("and {} more", paths.size() - kMostNamed));
  return join(names, ", ");
}

// Totals are either those of a sample's windows or those of whole runs.
Result<> refuse_sample_beside_whole_run(const std::vector<NamedCapture>& parts) {
  const auto sampled =
      std::ranges::find_if(parts, [](const NamedCapture& part) { return !part.capture.windows.empty(); });
  const auto whole = std::ranges::find_if(parts, [](const NamedCapture& part) {
    return part.capture.windows.empty() && !part.capture.streams.empty();
  });
  if (sampled == parts.end() || whole == parts.end()) return {};
  return fail("cannot merge {}, which was sampled, with {}, which was traced throughout", sampled->path,
              whole->path)
      .hint("read them one at a time, or compare them with gpudiag diff");
}

}  // namespace

Result<Capture> load_capture(const std::string& path, LogDetail detail) {
  return load_captures({path}, detail);
}

Result<Capture> load_captures(const std::vector<std::string>& paths, LogDetail detail) {
  if (paths.empty()) return fail("no file was given").hint(kReadableFormats);
  GPUDIAG_TRY(const InputFiles files, expand_folders(paths));
  std::vector<NamedCapture> parts;
  for (const std::string& path : files.paths) {
    GPUDIAG_TRY(NamedCapture part, load_part(path, detail));
    parts.push_back(std::move(part));
  }
  GPUDIAG_CHECK(refuse_sample_beside_whole_run(parts));
  Capture capture = parts.size() == 1 ? std::move(parts[0].capture) : merge_captures(std::move(parts));
  capture.count_lost(loss::kFolderUnreadFiles, files.unread);
  if (!files.left_out.empty()) {
    capture.add_note({"Left out of the folder, as no trace or another form of one that was read: " +
                          list_of_names(files.left_out),
                      ""});
  }
  if (!files.repeated.empty())
    capture.add_note({"Named more than once, and read once: " + list_of_names(files.repeated), ""});
  return capture;
}

}  // namespace gpudiag
