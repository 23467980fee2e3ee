// Looks at another process's threads and memory, without stopping or signalling it.
#pragma once

#include <sys/types.h>

#include "model/thread_snapshot.h"
#include "probe/perf_ring.h"

namespace gpudiag {

// Returns how many bytes could be read. If none, errno says why.
size_t read_process_memory(pid_t pid, uint64_t address, void* into, size_t size);

// If not, errno says why.
bool may_read_memory(pid_t pid);

struct ThreadSleep {
  static constexpr int64_t kUnknownCall = -2;  // The rest is then unknown too.

  int64_t system_call = kUnknownCall;  // -1 outside of any.
  uint64_t first_argument = 0;
  uint64_t stack_pointer = 0;
  uint64_t instruction = 0;

  bool on_futex() const;
  std::string name() const;  // "read"
  bool operator==(const ThreadSleep&) const = default;
};

class ThreadState {
 public:
  static Result<ThreadState> open(pid_t pid, pid_t tid, const std::string& proc = "/proc");

  // Empty while the thread runs or is ready to. Fails once it has ended, or if we may not look.
  Result<std::optional<ThreadSleep>> sleep() const;

 private:
  ThreadState(UniqueFd file, bool names_calls) : file_(std::move(file)), names_calls_(names_calls) {}

  UniqueFd file_;
  bool names_calls_;
};

// Has the kernel copy the registers and stack of a thread while it runs in user space. Only for x86-64.
class RunningSnapshots {
 public:
  static Result<RunningSnapshots> open(pid_t tid, int64_t period_ns);

  void set_period(int64_t period_ns);
  // The last that was taken since the last call.
  std::optional<ThreadSnapshot> newest();

 private:
  RunningSnapshots(std::unique_ptr<PerfRing> ring, int64_t period_ns)
      : ring_(std::move(ring)), period_ns_(period_ns) {}

  std::unique_ptr<PerfRing> ring_;
  int64_t period_ns_;
};

}  // namespace gpudiag
