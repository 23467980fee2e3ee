#include "probe/processes.h"

#include "base/file.h"
#include "base/text.h"
#include "probe/sysfs_files.h"

#include <algorithm>

namespace gpudiag {
namespace {

struct ProcessStat {
  int64_t parent = 0;
  std::string start_time;
};

std::optional<ProcessStat> read_process_stat(const std::string& proc, int64_t pid) {
  const std::string text = read_attribute(fmt::format("{}/{}/stat", proc, pid));
  const size_t name_end = text.rfind(") ");  // The name can hold anything.
  if (name_end == std::string::npos) return std::nullopt;
  const std::vector<std::string_view> fields = split(std::string_view(text).substr(name_end + 2), ' ');
  constexpr size_t kParent = 1;
  constexpr size_t kStartTime = 19;
  if (fields.size() <= kStartTime) return std::nullopt;
  return ProcessStat{parse_int(fields[kParent]).value_or(0), std::string(fields[kStartTime])};
}

}  // namespace

std::vector<OpenFile> open_files_of(int64_t pid, std::string_view prefix, const std::string& proc) {
  const std::string folder = fmt::format("{}/{}/fd/", proc, pid);
  std::vector<OpenFile> files;
  for (const std::string& number : names_in(folder)) {
    std::string path = link_target(folder + number);
    if (path.starts_with(prefix)) files.push_back({number, std::move(path)});
  }
  return files;
}

std::string process_name(int64_t pid, const std::string& proc) {
  constexpr size_t kLongestKernelName = 15;
  std::string name = read_attribute(fmt::format("{}/{}/comm", proc, pid));
  if (name.size() < kLongestKernelName) return name;
  std::string program = file_name_of(link_target(fmt::format("{}/{}/exe", proc, pid)));
  return program.starts_with(name) ? program : name;
}

std::string process_command(int64_t pid) {
  std::string command = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  std::ranges::replace(command, '\0', ' ');
  return std::string(trim(command));
}

std::string process_status(int64_t pid, std::string_view key) {
  const std::string status = read_attribute(fmt::format("/proc/{}/status", pid));
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':'))
      return std::string(trim(line.substr(key.size() + 1)));
  }
  return "";
}

bool is_or_descends_from(int64_t pid, int64_t ancestor, const std::string& proc) {
  constexpr int kMaxAncestors = 1000;
  for (int step = 0; step < kMaxAncestors && pid > 0; ++step) {
    if (pid == ancestor) return true;
    pid = read_process_stat(proc, pid).value_or(ProcessStat{}).parent;
  }
  return false;
}

ProcessIdentifier::ProcessIdentifier(std::string proc) : proc_(std::move(proc)) {
  const std::string name_space = link_target(proc_ + "/self/ns/pid");
  in_container_ =
      !name_space.empty() && name_space != "pid:[4026531836]";  // The first one's number is fixed.
}

std::optional<bool> ProcessIdentifier::belongs_to(int64_t pid, int64_t program) const {
  if (is_or_descends_from(pid, program, proc_)) return true;
  // It may be a descendant whose parent has exited, or the subject of another recording.
  if (contains(read_file(fmt::format("{}/{}/maps", proc_, pid)).value_or(""), "libgpudiag_inject"))
    return std::nullopt;
  return false;
}

void ProcessIdentifier::identify(GpuProcess& process, std::optional<int64_t> program) {
  const std::optional<ProcessStat> stat = read_process_stat(proc_, process.pid);
  auto known = known_.find(process.pid);
  if (stat && (known == known_.end() || known->second.start_time != stat->start_time)) {
    if (in_container_ && open_files_of(process.pid, "/dev/nvidia", proc_).empty()) return;
    constexpr size_t kMaxRemembered = 4096;
    if (known_.size() >= kMaxRemembered) known_.clear();
    known = known_.insert_or_assign(process.pid, Known{stat->start_time}).first;
  }
  if (known == known_.end()) return;
  if (stat && program && known->second.program != program) {
    known->second.program = program;
    known->second.own = belongs_to(process.pid, *program);
  }
  process.name = process_name(process.pid, proc_);
  process.own = known->second.own;
}

}  // namespace gpudiag
