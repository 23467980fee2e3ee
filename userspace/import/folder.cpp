#include "import/folder.h"

#include <string.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/file.h"
#include "base/input.h"
#include "base/text.h"
#include "import/formats.h"
#include "store/capture_reader.h"

namespace gpudiag {
namespace {

// TensorBoard's logdir/plugins/profile/DATE is the deepest that a profiler writes.
constexpr int kMostFolderLevels = 3;

// In the order of preference among files of one name.
enum class Content { kDatabase, kJson, kNsysReport, kCapture, kExport, kOther, kEmpty };

struct FolderEntry {
  std::string path;
  Content content = Content::kOther;
};

// Configurations, results and PyTorch's execution traces are JSON too.
bool has_trace_keys(std::string_view head) {
  return std::ranges::any_of(std::array{"\"traceEvents\"", "\"deviceProperties\"", "\"ph\""},
                             [&](const char* key) { return contains(head, key); });
}

Content content_of(std::string_view head, const std::string& path) {
  if (head.empty()) return Content::kEmpty;
  if (is_our_chrome_trace(head)) return Content::kExport;
  switch (format_of(head, path)) {
    case FileFormat::kSqlite:
      return has_capture_header(head) ? Content::kCapture : Content::kDatabase;
    case FileFormat::kMonitorLog:
      return Content::kCapture;
    case FileFormat::kRocprofJson:
      return Content::kJson;
    case FileFormat::kOtherJson:
      return has_trace_keys(head) || contains(file_name_of(path), ".trace.json") ? Content::kJson
                                                                                 : Content::kOther;
    case FileFormat::kNsysReport:
      return Content::kNsysReport;
    case FileFormat::kKernelTrace:
    case FileFormat::kUnknown:
      break;
  }
  return Content::kOther;
}

std::string_view without_extensions(std::string_view path) {
  for (const std::string_view extension : {".gz", ".json", ".db", ".sqlite", ".nsys-rep", ".qdrep"}) {
    if (path.ends_with(extension)) path.remove_suffix(extension.size());
  }
  return path;
}

class FolderSearch {
 public:
  explicit FolderSearch(InputFiles& files) : files_(files) {}

  Result<> search(const std::string& folder, int levels) {
    GPUDIAG_TRY(std::vector<std::string> names, list_folder(folder));
    // Rank 2 comes before rank 10.
    std::ranges::sort(names, [](const std::string& a, const std::string& b) {
      return strverscmp(a.c_str(), b.c_str()) < 0;
    });
    std::vector<FolderEntry> entries;
    std::vector<std::string> subfolders;
    for (const std::string& name : names) {
      if (name.starts_with('.')) continue;
      const std::string path = std::filesystem::path(folder) / name;
      std::error_code ignored;
      const std::filesystem::file_status status = std::filesystem::status(path, ignored);
      if (is_directory(status)) {
        subfolders.push_back(path);
      } else if (is_regular_file(status)) {
        GPUDIAG_TRY(const Content content, examine(path));
        entries.push_back({path, content});
      } else {
        entries.push_back({path});
      }
    }
    if (choose(entries) || levels == 0) return {};
    for (const std::string& subfolder : subfolders) GPUDIAG_CHECK(search(subfolder, levels - 1));
    return {};
  }

  const std::optional<Error>& first_lookalike() const { return first_lookalike_; }

 private:
  Result<Content> examine(const std::string& path) {
    // Kineto's header describes every GPU and process group before the first event.
    constexpr size_t kHeadBytes = 16 * kRecognitionBytes;
    GPUDIAG_TRY(Input input, Input::open(path));
    GPUDIAG_TRY(const std::string_view head, input.peek(kHeadBytes));
    const Content content = content_of(head, path);
    if (content == Content::kOther && !first_lookalike_) first_lookalike_ = describe_lookalike(head, path);
    return content;
  }

  // Returns whether any was taken. A capture beside traces was most likely imported from them, and an export
  // made of either.
  bool choose(const std::vector<FolderEntry>& entries) {
    Content worst_taken = Content::kExport;
    for (const FolderEntry& entry : entries)
      worst_taken = std::min(worst_taken, std::max(entry.content, Content::kNsysReport));
    std::map<std::string_view, const FolderEntry*> chosen;
    std::set<std::string> series, extensions;
    for (const FolderEntry& entry : entries) {
      if (entry.content > worst_taken) continue;
      const FolderEntry*& best = chosen[without_extensions(entry.path)];
      if (best == nullptr || entry.content < best->content) best = &entry;
      series.insert(series_of(entry.path));
      extensions.insert(std::filesystem::path(entry.path).extension());
    }
    extensions.erase("");
    for (const FolderEntry& entry : entries) {
      const auto found = chosen.find(without_extensions(entry.path));
      (found != chosen.end() && found->second == &entry ? files_.paths : files_.left_out)
          .push_back(entry.path);
      if (found != chosen.end() || entry.content < Content::kOther) continue;
      files_.unread += series.contains(series_of(entry.path)) ||
                       (entry.content == Content::kEmpty &&
                        extensions.contains(std::filesystem::path(entry.path).extension()));
    }
    return !chosen.empty();
  }

  InputFiles& files_;
  std::optional<Error> first_lookalike_;
};

void set_repeats_aside(InputFiles& files) {
  std::set<std::pair<dev_t, ino_t>> seen;
  for (std::string& path : std::exchange(files.paths, {})) {
    struct stat status {};
    const bool repeat = path != "-" && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                        !seen.emplace(status.st_dev, status.st_ino).second;
    (repeat ? files.repeated : files.paths).push_back(std::move(path));
  }
}

}  // namespace

std::string series_of(std::string_view path) {
  std::string series(path);
  std::erase_if(series, [](char c) { return c >= '0' && c <= '9'; });
  return series;
}

Result<InputFiles> expand_folders(const std::vector<std::string>& paths) {
  InputFiles files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (path == "-" || !std::filesystem::is_directory(path, ignored)) {
      files.paths.push_back(path);
      continue;
    }
    const size_t count_before = files.paths.size();
    FolderSearch search(files);
    GPUDIAG_CHECK(search.search(path, kMostFolderLevels));
    if (files.paths.size() > count_before) continue;
    if (const std::optional<Error>& lookalike = search.first_lookalike()) return fail(*lookalike);
    return fail("cannot read {}: it is a folder with no capture or trace in it", path).hint(kReadableFormats);
  }
  set_repeats_aside(files);
  return files;
}

}  // namespace gpudiag
