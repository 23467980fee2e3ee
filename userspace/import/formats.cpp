#include "import/formats.h"

#include "base/text.h"
#include "import/json_stream.h"
#include "import/kernel_trace/reader.h"
#include "import/mangohud.h"
#include "import/monitor_log.h"
#include "import/nsys/report_file.h"
#include "import/rocprof/json_reader.h"
#include "store/database.h"

namespace gpudiag {
namespace {

// A protocol buffer whose first field is a plane, which begins with its id and its name.
bool is_xplane(std::string_view head, const std::string& path) {
  const std::string_view start = head.substr(0, 40);
  const bool names_plane =
      contains(start, "/host:") || contains(start, "/device:") || contains(start, "Task Environment");
  return head.starts_with('\n') && ((names_plane && contains(start, "\x12")) || contains(path, ".xplane.pb"));
}

}  // namespace

FileFormat format_of(std::string_view head, const std::string& path) {
  if (head.starts_with(kSqliteMagic)) return FileFormat::kSqlite;
  if (is_monitor_log(head)) return FileFormat::kMonitorLog;
  if (is_rocprof_json(head)) return FileFormat::kRocprofJson;
  if (looks_like_json(head)) return FileFormat::kOtherJson;
  if (is_nsys_report(head, path)) return FileFormat::kNsysReport;
  return is_kernel_trace(head) && !describe_lookalike(head, path) ? FileFormat::kKernelTrace
                                                                  : FileFormat::kUnknown;
}

bool is_our_chrome_trace(std::string_view head) {
  return head.starts_with(R"({"schemaVersion":1,"displayTimeUnit":"ns")") &&
         contains(head, R"("gpudiag lost")");
}

std::optional<Error> describe_lookalike(std::string_view head, const std::string& name) {
  using namespace std::string_view_literals;
  struct Lookalike {
    std::string_view magic;
    const char* what;
    const char* hint;
  };
  constexpr const char* kUnpack = "unpack it first; only gzip is read directly";
  constexpr const char* kRecode = "convert it with iconv -f UTF-16 -t UTF-8";
  constexpr Lookalike kLookalikes[] = {
      {"PK\x03\x04"sv, "a zip archive", kUnpack},
      {"\x28\xb5\x2f\xfd"sv, "compressed with zstd", kUnpack},
      {"\xfd\x37zXZ"sv, "compressed with xz", kUnpack},
      {"BZh"sv, "compressed with bzip2", kUnpack},
      {"\x1f\x8b"sv, "gzipped twice", "run gunzip on it once"},
      {"\xff\xfe"sv, "UTF-16 text", kRecode},
      {"\xfe\xff"sv, "UTF-16 text", kRecode},
      {"NVR\0"sv, "an Nsight Compute report", kReadableFormats},
      {"\"Kind\",\"Agent_Id\""sv, "a CSV table of rocprofv3", kRocprofHint},
      {"\"Domain\",\"Function\""sv, "a CSV table of rocprofv3", kRocprofHint},
      {"version https://git-lfs"sv, "a Git LFS pointer", "fetch the file itself with git lfs pull"},
  };
  const auto it_is = [&](const char* what, const char* hint) {
    return Error{fmt::format("cannot read {}: it is {}", name, what), hint};
  };
  for (const Lookalike& known : kLookalikes) {
    if (head.starts_with(known.magic)) return it_is(known.what, known.hint);
  }
  if (head.size() > 262 && head.substr(257, 5) == "ustar") return it_is("a tar archive", kUnpack);
  if (mangohud_file_of(head) != MangoHudFile::kOther)
    return it_is("MangoHud's", "only `report` reads it, as a file: gpudiag report monitor.log mangohud.csv");
  if (is_xplane(head, name)) return it_is("an xplane file of the JAX or TensorFlow profiler", kRecordHint);
  return std::nullopt;
}

}  // namespace gpudiag
