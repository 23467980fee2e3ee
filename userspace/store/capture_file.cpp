#include "store/capture_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace gpudiag {
namespace {

std::string lock_path_of(const std::string& path) { return path + ".gpudiag-lock"; }

// No descriptor if the file system has no locks, which must not prevent a recording.
Result<UniqueFd> lock_name(const std::string& path) {
  constexpr int kFlags = O_NOFOLLOW | O_NONBLOCK;
  constexpr int kAttempts = 10;
  const std::string lock_path = lock_path_of(path);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    // NFS locks only what is open for writing, and another user's file can only be read.
    Result<UniqueFd> lock = open_file(lock_path, O_RDWR | O_CREAT | kFlags);
    if (!lock) lock = open_file(lock_path, O_RDONLY | kFlags);
    if (!lock) break;
    if (flock(lock->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return fail("cannot write {}: another gpudiag is writing it", path)
          .hint("give each run a name of its own with -o; gpudiag report takes several files");
    }
    // Its last holder may have removed it meanwhile.
    if (same_file(lock->get(), lock_path)) return lock;
  }
  return UniqueFd();
}

}  // namespace

Result<CaptureFile> CaptureFile::create(const std::string& path) {
  GPUDIAG_TRY(AtomicFile file, AtomicFile::create(path));
  if (file.temporary_path().empty())
    return fail("cannot write a capture to {}: it must be a regular file", path);
  GPUDIAG_TRY(UniqueFd lock, lock_name(path));
  return CaptureFile(path, std::move(file), std::move(lock));
}

CaptureFile::~CaptureFile() {
  if (lock_) unlink(lock_path_of(path_).c_str());
}

Result<> CaptureFile::commit() {
  GPUDIAG_CHECK(file_.commit());
  // SQLite would roll the journal of a killed writer back into the new file.
  unlink((path_ + "-journal").c_str());
  return {};
}

}  // namespace gpudiag
