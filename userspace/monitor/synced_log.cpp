#include "monitor/synced_log.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "base/clock.h"
#include "base/destination.h"
#include "base/units.h"

namespace gpudiag {

struct SyncedLog::Queue {
  std::string path;
  UniqueFd file;
  bool torn = false;  // The file may end within a line.
  Signal urgent;

  std::mutex mutex;  // For the rest.
  std::string pending;
  std::optional<Error> problem;
  std::optional<Error> first_problem;
  int64_t lost_lines = 0;
  bool newly_lost = false;

  void lose(std::string_view lines, const Error& error) {
    lost_lines += std::ranges::count(lines, '\n');
    newly_lost = true;
    problem = error;
    if (!first_problem) first_problem = error;
  }

  Result<> write(std::string_view lines) {
    if (std::exchange(torn, true)) GPUDIAG_CHECK(write_all(file.get(), "\n", path));
    GPUDIAG_CHECK(write_all(file.get(), lines, path));
    torn = false;
    // A pipe or a terminal cannot be synced.
    if (fdatasync(file.get()) != 0 && errno != EINVAL) return fail_errno("sync", path);
    return {};
  }

  void flush() {
    std::unique_lock lock(mutex);
    const std::string lines = std::exchange(pending, {});
    lock.unlock();
    if (lines.empty()) return;
    const Result<> written = write(lines);
    lock.lock();
    written ? problem.reset() : lose(lines, written.error());
  }
};

namespace {

Result<UniqueFd> open_log_file(const std::string& path) {
  struct stat name {};
  const bool exists = lstat(path.c_str(), &name) == 0;
  const bool special = exists && !S_ISREG(name.st_mode) && !S_ISDIR(name.st_mode);
  if (special && !is_trusted_user(name.st_uid))
    return fail("cannot write {}: it is a link or special file of another user", path);
  const bool stream = special && stat(path.c_str(), &name) == 0 && !S_ISREG(name.st_mode);
  return open_file(path, (stream ? O_WRONLY : O_RDWR) | O_CREAT | O_APPEND | (special ? 0 : O_NOFOLLOW));
}

// Returns whether its last line is unfinished, as after a crash.
Result<bool> claim_log_file(int fd, const std::string& path, std::string_view magic) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return fail("cannot write {}: another monitor is writing it", path);
  if (status.st_size == 0) return false;
  std::string head(magic.size(), '\0');
  char last = 0;
  if (pread(fd, head.data(), head.size(), 0) < 0 || pread(fd, &last, 1, status.st_size - 1) < 0)
    return fail_errno("read", path);
  if (head != magic)
    return fail("cannot write {}: it exists, and is not a monitor's log", path)
        .hint("choose another name, or remove it");
  return last != '\n';
}

}  // namespace

Result<std::unique_ptr<SyncedLog>> SyncedLog::open(const std::string& path, std::string_view magic,
                                                   std::string_view first_line) {
  const auto queue = std::make_shared<Queue>();
  queue->path = path;
  GPUDIAG_TRY(queue->file, open_log_file(path == "-" ? "/dev/stdout" : path));
  GPUDIAG_TRY(queue->torn, claim_log_file(queue->file.get(), path, magic));
  GPUDIAG_CHECK(queue->write(first_line));
  // A new file's name must survive a crash too.
  if (const Result<UniqueFd> folder = open_file(folder_of(path), O_RDONLY | O_DIRECTORY))
    fsync(folder->get());
  return std::unique_ptr<SyncedLog>(new SyncedLog(queue));
}

SyncedLog::SyncedLog(const std::shared_ptr<Queue>& queue)
    : queue_(queue), writer_([queue](const Signal& stop) {
        for (bool stopping = false; !stopping;) {
          pollfd waits[] = {{stop.fd(), POLLIN, 0}, {queue->urgent.fd(), POLLIN, 0}};
          poll_until(waits, std::size(waits), monotonic_ns() + kSecond);
          stopping = waits[0].revents != 0;
          queue->urgent.clear();
          queue->flush();
        }
      }) {}

bool SyncedLog::append(std::string_view lines, bool urgent) {
  constexpr size_t kMaxPendingBytes = 4 * kMiB;
  const std::lock_guard lock(queue_->mutex);
  if (queue_->pending.size() < kMaxPendingBytes) {
    queue_->pending += lines;
  } else {
    queue_->lose(lines, {fmt::format("cannot write {}: the disk does not keep up", queue_->path)});
  }
  if (urgent) queue_->urgent.raise();
  return std::exchange(queue_->newly_lost, false);
}

std::optional<Error> SyncedLog::problem() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->problem;
}

int64_t SyncedLog::lost_lines() const {
  const std::lock_guard lock(queue_->mutex);
  return queue_->lost_lines;
}

Result<> SyncedLog::close() {
  writer_.request_stop();
  if (!writer_.wait_until_finished(monotonic_ns() + 10 * kSecond))
    return fail("cannot write {}: the disk does not answer", queue_->path);
  const std::lock_guard lock(queue_->mutex);
  if (!queue_->first_problem) return {};
  return fail("{}; up to {} lost", queue_->first_problem->message,
              format_count(queue_->lost_lines, "line was", "lines were"));
}

}  // namespace gpudiag
