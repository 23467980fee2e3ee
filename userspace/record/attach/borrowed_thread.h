// Has a thread of another process call a function, and then go on as if nothing had happened. Only for
// x86-64.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <sys/types.h>
#include "base/result.h"

namespace gpudiag {

// A call of `function(text, number)`.
struct RemoteCall {
  uint64_t function = 0;
  std::string_view text;
  uint64_t number = 0;
  uint64_t signal_return = 0;  // The address of code that matches kSignalReturnCode.
};

// mov $15, %rax; syscall. The C library returns from signal handlers through it.
constexpr std::string_view kSignalReturnCode{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};

// A thread that is held while it sleeps in poll(), where it has no lock of the C library's.
//
// The call is laid out like a signal's handler, so the thread itself restores its state afterwards. One write
// of its registers starts the call, and so this process may die at any moment without harm to it.
class BorrowedThread {
 public:
  // Empty if it is doing something else at this moment. Fails if it may not be traced.
  static Result<std::optional<BorrowedThread>> borrow(pid_t tid);
  BorrowedThread(BorrowedThread&& other) noexcept
      : tid_(std::exchange(other.tid_, 0)), signal_(other.signal_) {}
  ~BorrowedThread();

  // The call begins when this object is destroyed.
  Result<> prepare(const RemoteCall& call) const;

 private:
  explicit BorrowedThread(pid_t tid) : tid_(tid) {}
  bool sleeps_in_poll() const;

  pid_t tid_;
  int signal_ = 0;  // One that it was about to take.
};

}  // namespace gpudiag
