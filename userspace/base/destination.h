// Where the name of an output leads, and whether another process is writing there.
#pragma once

#include <string>

#include "base/file.h"

namespace gpudiag {

struct Destination {
  std::string name;  // As given, for messages.
  // After symbolic links. One that another user may have planted is not followed, and so gets replaced.
  std::string path;
  bool is_stream = false;  // A device, a pipe or an open descriptor, such as /dev/stdout or "-".
  bool is_file = false;    // A regular file is there.

  // Fails for a folder, a disk or a socket.
  static Result<Destination> of(const std::string& name);

  // Fails while it is a capture or a log that is being written.
  Result<> refuse_if_live() const;
};

// Whether the user is root, ourselves, or the one who ran us with sudo.
bool is_trusted_user(unsigned user);

// While one exists, no other gpudiag writes to that name. The lock is on a file beside it, so it holds
// between the nodes of a cluster too, and ends with its process.
class NameLock {
 public:
  // Holds nothing if the file system has no locks, which must not prevent a recording.
  static Result<NameLock> take(const Destination& destination);

 private:
  UniqueFd fd_;
  TemporaryPath file_;  // Removed while it is still locked.
};

}  // namespace gpudiag
