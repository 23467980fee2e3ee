#include "record/capture_output.h"

#include <sys/resource.h>

#include <thread>

#include "base/clock.h"
#include "base/units.h"
#include "model/fields.h"
#include "store/capture_edits.h"

namespace gpudiag {
namespace {

constexpr int64_t kBallastBytes = 512 * kKiB;
constexpr int kReaderWaitMs = 100;
constexpr int64_t kRetryPauseNs = 200 * kMillisecond;
constexpr int64_t kClosingPatienceNs = 2 * kSecond;

Result<> check_file_size_limit(const std::string& path) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= static_cast<rlim_t>(kMiB)) return {};
  return fail("cannot write {}: files are limited to {}", path,
              format_bytes(static_cast<int64_t>(limit.rlim_cur)))
      .hint("a capture needs at least 1 MiB; see ulimit -f");
}

}  // namespace

int64_t count_records(const Capture& capture) {
  int64_t count = 0;
  visit_record_tables(capture, [&](const char*, const auto& records) { count += std::ssize(records); });
  return count;
}

Result<CaptureOutput> CaptureOutput::prepare(const std::string& path, int64_t max_bytes) {
  GPUDIAG_CHECK(check_file_size_limit(path));
  GPUDIAG_TRY(AtomicFile ballast, AtomicFile::create(path));
  GPUDIAG_TRY(CaptureFile file, CaptureFile::create(path));
  CaptureOutput output(path, std::move(file));
  output.max_bytes_ = max_bytes;

  // Nameless disk space, given up at the end so that a full disk's loss can still be written down.
  GPUDIAG_CHECK(ballast.open());
  ballast.temporary() = {};
  GPUDIAG_CHECK(ballast.write(std::string(kBallastBytes, 'x')));
  output.ballast_.emplace(std::move(ballast));
  return output;
}

Result<> CaptureOutput::write(Capture& capture) {
  if (!writer_) {
    if (!path_exists(path_)) GPUDIAG_CHECK(file_.commit());
    had_the_name_ = file_.committed();
    file_.survive_signals();
    GPUDIAG_TRY(Database database, Database::open_writable(file_.location(), path_));
    database.wait_for_others(kReaderWaitMs);
    GPUDIAG_TRY(CaptureWriter writer, CaptureWriter::create(std::move(database)));
    writer_.emplace(std::move(writer));
  }
  if (capture.info.end_ns) return writer_->append(capture);

  // Stays in the file only if no later batch follows.
  capture.count_lost(loss::kCaptureUnfinished);
  capture.notes.push_back({"The recording has no end: gpudiag was killed, or is still running.", ""});
  Result<> written = writer_->append(capture);
  capture.notes.pop_back();
  capture.lost.erase(loss::kCaptureUnfinished);
  return written;
}

Result<> CaptureOutput::write_within_limit(Capture& capture) {
  if (writer_ && writer_->database().has_moved()) {
    lost_the_name_ = had_the_name_;
    continue_in_copy();
  }
  if (max_bytes_ != 0 && writer_) {
    // Room for the next batch. What overshoots all the same is taken back by close().
    const int64_t room_bytes = std::min(max_bytes_ / 4, 4 * kMiB);
    GPUDIAG_CHECK(drop_oldest_records(writer_->database(), max_bytes_ - room_bytes, capture));
  }
  return write(capture);
}

// One burst can overshoot the limit, and SQLite keeps the space of what was dropped.
Result<> CaptureOutput::shrink_to_limit(Capture& capture) {
  if (max_bytes_ == 0 || !writer_) return {};
  const Database& database = writer_->database();
  GPUDIAG_TRY(
      const int64_t size_bytes,
      database.query_integer("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"));
  if (size_bytes <= max_bytes_) return {};
  GPUDIAG_CHECK(drop_oldest_records(database, max_bytes_, capture));
  GPUDIAG_CHECK(write(capture));
  return database.execute("VACUUM");
}

void CaptureOutput::write_backlog(Capture& capture) {
  const int64_t start_ns = monotonic_ns();
  backlog_.swap_with(capture);
  const Result<> written = write_within_limit(capture);
  backlog_.swap_with(capture);
  if (written) {
    backlog_ = {};
    obstacle_.reset();
    return;
  }
  obstacle_ = written.error();
  retry_at_ns_ = monotonic_ns() + kRetryPauseNs + 3 * (monotonic_ns() - start_ns);
}

// The copy stays under a temporary name until the end: a reader of the old file would take a journal of the
// same name for its own.
void CaptureOutput::continue_in_copy() {
  // After a failure the file is as it was, and the next write reports the obstacle.
  static_cast<void>(file_.replace_with([&](const std::string& copy) -> Result<> {
    GPUDIAG_TRY(Database database, Database::open_writable(copy, path_));
    database.wait_for_others(kReaderWaitMs);
    return writer_->continue_in(std::move(database));
  }));
}

void CaptureOutput::escape_reader() {
  if (writer_ && writer_->database().is_held_by_another()) continue_in_copy();
}

void CaptureOutput::lose(Capture& capture, int64_t records, std::string_view how) {
  if (!error_) error_ = obstacle_;
  capture.count_lost(loss::kCaptureUnwrittenRecords, records);
  const bool held = writer_ && writer_->database().is_held_by_another();
  capture.add_note(
      {fmt::format("The capture {}: {}.", how, obstacle_->message),
       held ? "Close the program that has it open." : "Free some space, or record to another disk."});
}

void CaptureOutput::store(Capture& capture) {
  if (!obstacle_) {
    const Result<> written = write_within_limit(capture);
    if (written) return visit_record_tables(capture, [](const char*, auto& records) { records.clear(); });
    obstacle_ = written.error();
  }
  const bool was_full = backlog_.full();
  const int64_t dropped = backlog_.take_from(capture);
  if (dropped > 0 && !error_) {
    lose(capture, dropped, "has a gap");
  } else {
    capture.count_lost(loss::kCaptureUnwrittenRecords, dropped);
  }
  if (backlog_.full() == was_full && monotonic_ns() < retry_at_ns_) return;
  if (backlog_.full()) escape_reader();
  write_backlog(capture);
}

void CaptureOutput::finish_backlog(Capture& capture) {
  for (const int64_t deadline_ns = monotonic_ns() + kClosingPatienceNs; monotonic_ns() < deadline_ns;) {
    write_backlog(capture);
    if (!obstacle_) return;
    std::this_thread::sleep_for(std::chrono::nanoseconds(kRetryPauseNs));
  }
  ballast_.reset();
  escape_reader();
  write_backlog(capture);
  if (!obstacle_) return;
  Capture unwritten;
  backlog_.swap_with(unwritten);
  lose(capture, count_records(unwritten), "is cut short");
  // The error is already known, and this is a best effort to leave the count in the file.
  static_cast<void>(write(capture));
}

std::string CaptureOutput::close(Capture& capture, bool replace) {
  if (obstacle_) finish_backlog(capture);
  ballast_.reset();
  if (!obstacle_) {
    Result<> shrunk = shrink_to_limit(capture);
    if (!shrunk) {
      escape_reader();
      shrunk = shrink_to_limit(capture);
    }
    if (!shrunk && !error_) error_ = shrunk.error();
  }
  writer_.reset();
  if (file_.committed()) return path_;
  if (lost_the_name_ ? !path_exists(path_) : had_the_name_ || (replace && !error_)) {
    const Result<> committed = file_.commit();
    if (committed) return path_;
    error_ = committed.error();
  }
  return file_.keep();
}

}  // namespace gpudiag
