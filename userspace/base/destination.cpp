#include "base/destination.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/environment.h"
#include "base/text.h"

namespace gpudiag {
namespace {

constexpr int kLockFileFlags = O_NOFOLLOW | O_NONBLOCK;

std::string lock_path_of(std::string_view path) { return fmt::format("{}.gpudiag-lock", path); }

// A capture that is being written may have a temporary name, and a journal.
std::string_view capture_of(std::string_view path) {
  if (path.ends_with("-journal")) path.remove_suffix(std::string_view("-journal").size());
  const size_t suffix = path.rfind(kPartialSuffix);
  return suffix != path.npos && path.size() - suffix == kPartialSuffix.size() + 6 ? path.substr(0, suffix)
                                                                                  : path;
}

bool is_locked(const std::string& path) {
  const Result<UniqueFd> file = open_file(path, O_RDONLY | kLockFileFlags);
  return file && flock(file->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

Failure being_written(const std::string& name) {
  return fail("cannot write {}: another gpudiag is writing it", name)
      .hint("give each run a name of its own; gpudiag report takes several files");
}

bool is_in_proc(const std::string& path) {
  struct statfs system {};
  return statfs(folder_of(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

}  // namespace

bool is_trusted_user(unsigned user) {
  return user == 0 || user == geteuid() || (geteuid() == 0 && parse_int(environment("SUDO_UID")) == user);
}

Result<Destination> Destination::of(const std::string& name) {
  constexpr int kMostLinks = 40;
  if (name.empty()) return fail("the output file's name is empty");
  if (name == "-") return Destination{name, "/dev/stdout", true};
  Destination found{name, name};
  for (int links = 0; links < kMostLinks; ++links) {
    struct stat status {};
    if (lstat(found.path.c_str(), &status) != 0) return found;
    if (S_ISDIR(status.st_mode)) return fail("cannot write {}: it is a folder", name);
    found.is_file = S_ISREG(status.st_mode);
    if (found.is_file || !is_trusted_user(status.st_uid)) return found;
    const bool link = S_ISLNK(status.st_mode);
    found.is_stream = S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode) || (link && is_in_proc(found.path));
    if (found.is_stream) return found;
    if (!link) return fail("cannot write {}: it is a disk or a socket", name);
    std::error_code error;
    const std::filesystem::path target = std::filesystem::read_symlink(found.path, error);
    if (error) return fail("cannot write {}: {}", name, error.message());
    found.path = folder_of(found.path) / target;
  }
  return fail("cannot write {}: its symbolic links form a loop", name);
}

Result<> Destination::refuse_if_live() const {
  if (is_stream) return {};
  if (is_locked(lock_path_of(path)) || is_locked(lock_path_of(capture_of(path)))) return being_written(name);
  if (is_file && is_locked(path))
    return fail("cannot write {}: another monitor or program is writing it", name)
        .hint("choose another name");
  return {};
}

Result<NameLock> NameLock::take(const Destination& destination) {
  constexpr int kAttempts = 10;
  const std::string path = lock_path_of(destination.path);
  NameLock lock;
  const auto take_lock = [&]() -> Result<std::string> {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      // NFS locks only what is open for writing, and another user's file can only be read.
      Result<UniqueFd> file = open_file(path, O_RDWR | O_CREAT | kLockFileFlags);
      if (!file) file = open_file(path, O_RDONLY | kLockFileFlags);
      std::error_code ignored;
      if (!file || std::filesystem::is_directory(path, ignored)) break;
      if (flock(file->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return being_written(destination.name);
      // Its last holder may have removed it meanwhile.
      if (!same_file(file->get(), path)) continue;
      lock.fd_ = *std::move(file);
      return path;
    }
    return "";
  };
  GPUDIAG_TRY(lock.file_, TemporaryPath::create(take_lock));
  return lock;
}

}  // namespace gpudiag
