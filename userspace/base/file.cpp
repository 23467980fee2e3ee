#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace gpudiag {
namespace {

// umask(2) cannot be read without changing it, so do that once, before any thread exists.
const mode_t kUmask = [] {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}();

// A device or pipe, or a link to one that no other user can have planted.
bool is_trusted_stream(const std::string& path) {
  struct stat name {};
  struct stat target {};
  if (lstat(path.c_str(), &name) != 0 || stat(path.c_str(), &target) != 0) return false;
  const bool stream = S_ISCHR(target.st_mode) || S_ISFIFO(target.st_mode) || path == "/dev/stdout";
  return stream && (name.st_uid == 0 || name.st_uid == geteuid());
}

}  // namespace

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

Result<UniqueFd> open_file(const std::string& path, int flags, unsigned mode) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("open", path);
  return fd;
}

Result<std::string> read_file(const std::string& path, size_t limit_bytes) {
  GPUDIAG_TRY(const UniqueFd fd, open_file(path, O_RDONLY));
  std::string text;
  char block[16384];
  for (;;) {
    const ssize_t size = read(fd.get(), block, sizeof block);
    if (size == 0) return text;
    if (size < 0 && errno != EINTR) return fail_errno("read", path);
    if (size > 0) text.append(block, size);
    if (text.size() > limit_bytes) return fail("{} is larger than the limit of {} bytes", path, limit_bytes);
  }
}

Result<> write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t size = write(fd, bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return fail_errno("write", name);
    if (size > 0) bytes.remove_prefix(size);
  }
  return {};
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return std::filesystem::equivalent(a, b, ignored);
}

bool same_file(int fd, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(fd, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return fail("cannot list {}: {}", path, error.message());
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> names_in(const std::string& folder) {
  return list_folder(folder).value_or(std::vector<std::string>());
}

std::string folder_of(const std::string& path) {
  const std::string folder = std::filesystem::path(path).parent_path();
  return folder.empty() ? "." : folder;
}

std::string file_name_of(const std::string& path) { return std::filesystem::path(path).filename(); }

AtomicFile::AtomicFile(std::string path, std::string temporary_path, UniqueFd fd)
    : path_(std::move(path)), temporary_path_(std::move(temporary_path)), fd_(std::move(fd)) {}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : path_(std::move(other.path_)), temporary_path_(other.keep()), fd_(std::move(other.fd_)) {}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

Result<AtomicFile> AtomicFile::create(const std::string& path) {
  if (is_trusted_stream(path)) {
    GPUDIAG_TRY(UniqueFd fd, open_file(path, O_WRONLY | O_APPEND));
    return AtomicFile(path, "", std::move(fd));
  }
  if (path.empty()) return fail("the output file's name is empty");
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return fail("cannot write {}: it is a folder", path);
  std::string temporary_path = path + ".partial-XXXXXX";
  UniqueFd fd(mkostemp(temporary_path.data(), O_CLOEXEC));
  if (!fd) return fail_errno("write", path);
  fchmod(fd.get(), 0666 & ~kUmask);
  return AtomicFile(path, std::move(temporary_path), std::move(fd));
}

Result<> AtomicFile::commit() {
  if (temporary_path_.empty()) return {};
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) return fail_errno("write", path_);
  temporary_path_.clear();
  return {};
}

Result<> write_file_atomically(const std::string& path, std::string_view bytes) {
  GPUDIAG_TRY(AtomicFile file, AtomicFile::create(path));
  GPUDIAG_CHECK(file.write(bytes));
  return file.commit();
}

Result<TemporaryFolder> TemporaryFolder::create(const std::string& parent) {
  const char* preferred = getenv("TMPDIR");
  const std::string base = !parent.empty()                           ? parent
                           : preferred != nullptr && *preferred != 0 ? preferred
                                                                     : "/tmp";
  std::error_code ignored;
  std::string path = std::filesystem::absolute(base, ignored) / "gpudiag-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return fail_errno("create a temporary folder in", base);
  return TemporaryFolder(std::move(path));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace gpudiag
