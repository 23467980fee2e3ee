// Puts names and owners to the process ids that a GPU driver reports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/monitor.h"

namespace gpudiag {

struct OpenFile {
  std::string number;
  std::string path;
};

// The files that a process has open whose paths start with `prefix`. None if it may not be inspected.
std::vector<OpenFile> open_files_of(int64_t pid, std::string_view prefix, const std::string& proc = "/proc");

std::string process_name(int64_t pid, const std::string& proc = "/proc");

// Its arguments, with spaces between them.
std::string process_command(int64_t pid);

// The value of a line in its status file, such as "TracerPid". Empty if there is none.
std::string process_status(int64_t pid, std::string_view key);

bool is_or_descends_from(int64_t pid, int64_t ancestor, const std::string& proc = "/proc");

// NVIDIA's driver may give the host's ids inside a container, where they mean nothing, or another process.
// There an id is believed only if that process has an NVIDIA device open.
class ProcessIdentifier {
 public:
  explicit ProcessIdentifier(std::string proc = "/proc");

  bool in_container() const { return in_container_; }

  // Fills in `name`, and `own` if there is a `program`, as far as they can be known.
  void identify(GpuProcess& process, std::optional<int64_t> program);

 private:
  struct Known {
    std::string start_time;  // Tells apart processes that had the same id.
    std::optional<int64_t> program;
    std::optional<bool> own;
  };

  std::optional<bool> belongs_to(int64_t pid, int64_t program) const;

  std::string proc_;
  bool in_container_;
  std::map<int64_t, Known> known_;
};

}  // namespace gpudiag
