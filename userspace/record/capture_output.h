#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "record/backlog.h"
#include "store/capture_file.h"
#include "store/capture_writer.h"

namespace gpudiag {

// The file that a recording goes to. A new file grows under its own name. An existing one stays as it is
// until close(), with the recording beside it under a temporary name. Either opens if the collector is
// killed, and then says so.
class CaptureOutput {
 public:
  // Claims the name and checks that it can be written, so that a program is not started in vain. Beyond
  // `max_bytes`, unless that is 0, the oldest records make room for new ones.
  static Result<CaptureOutput> prepare(const std::string& path, int64_t max_bytes);

  // Writes the capture's records and takes them out of it. While a reader holds the file or the disk is full,
  // they wait in a Backlog. A reader that outlasts that keeps its file, and the recording goes on in a copy.
  // So it does when its file is renamed or removed. What the backlog cannot hold is counted as lost.
  void store(Capture& capture);

  // Follows the last store(). Returns where the recording is. After a loss, or without `replace`, an existing
  // file is left alone.
  std::string close(Capture& capture, bool replace);

  // The first failure that cost something.
  const std::optional<Error>& error() const { return error_; }

 private:
  CaptureOutput(std::string path, CaptureFile file) : path_(std::move(path)), file_(std::move(file)) {}
  Result<> write(Capture& capture);
  Result<> write_within_limit(Capture& capture);
  void write_backlog(Capture& capture);
  void finish_backlog(Capture& capture);
  void continue_in_copy();
  void escape_reader();
  void lose(Capture& capture, int64_t records, std::string_view how);
  Result<> shrink_to_limit(Capture& capture);

  std::string path_;
  CaptureFile file_;
  bool had_the_name_ = false;
  bool lost_the_name_ = false;  // Its file was moved away, so what has the name now is another's.
  int64_t max_bytes_ = 0;
  std::optional<AtomicFile> ballast_;
  std::optional<CaptureWriter> writer_;
  Backlog backlog_;
  std::optional<Error> obstacle_;  // Why the last write failed.
  int64_t retry_at_ns_ = 0;
  std::optional<Error> error_;
};

// In the tables that grow with the length of the run.
int64_t count_records(const Capture& capture);

}  // namespace gpudiag
