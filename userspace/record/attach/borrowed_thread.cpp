#include "record/attach/borrowed_thread.h"

#include <ucontext.h>
#include <unistd.h>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

namespace gpudiag {

Result<std::optional<BorrowedThread>> BorrowedThread::borrow(pid_t tid) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return fail_errno("trace", "its thread");
  BorrowedThread thread(tid);
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  int status = 0;
  if (waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status)) return fail("it has ended");
  const bool interrupted = status >> 16 == PTRACE_EVENT_STOP;
  if (!interrupted) thread.signal_ = WSTOPSIG(status);
  if (interrupted && WSTOPSIG(status) != SIGTRAP) return fail("it is stopped");
  if (!interrupted || !thread.sleeps_in_poll()) return std::nullopt;
  return thread;
}

BorrowedThread::~BorrowedThread() {
  if (tid_ != 0) ptrace(PTRACE_DETACH, tid_, nullptr, static_cast<intptr_t>(signal_));
}

#ifdef __x86_64__
bool BorrowedThread::sleeps_in_poll() const {
  // The kernel's ERESTARTNOHAND and ERESTART_RESTARTBLOCK. Otherwise the call has a result, which must stand.
  constexpr int64_t kRestart = -514, kResume = -516;
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, tid_, nullptr, &registers) != 0 || registers.orig_rax != SYS_poll) return false;
  const auto result = static_cast<int64_t>(registers.rax);
  return result == kRestart || result == kResume;
}

Result<> BorrowedThread::prepare(const RemoteCall& call) const {
  // What rt_sigreturn(2) takes from the stack, and the rest of what the call needs.
  struct alignas(64) Frame {
    uint64_t unused;  // A function starts 8 bytes off a multiple of 16.
    uint64_t return_address;
    ucontext_t context;
    alignas(64) user_fpregs_struct floats;
    char text[PATH_MAX];
  } frame{};
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, tid_, nullptr, &r) != 0 ||
      ptrace(PTRACE_GETFPREGS, tid_, nullptr, &frame.floats) != 0 ||
      ptrace(PTRACE_GETSIGMASK, tid_, sizeof(uint64_t), &frame.context.uc_sigmask) != 0)
    return fail_errno("read", "its registers");
  constexpr uint64_t kRedZoneBytes = 128, kSystemCallBytes = 2;
  const uint64_t address = (r.rsp - kRedZoneBytes - sizeof frame) & ~(alignof(Frame) - 1);

  frame.return_address = call.signal_return;
  call.text.copy(frame.text, sizeof frame.text - 1);
  // Wider registers hold nothing across a call of poll(), and this says that none were saved.
  std::memset(frame.floats.padding, 0, sizeof frame.floats.padding);
  frame.context.uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(address + offsetof(Frame, floats));
  frame.context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;  // Invalid, so its signal stack stays as it is.
  // In the order of gregset_t. It returns to make the system call again.
  const unsigned long long saved[] = {r.r8,
                                      r.r9,
                                      r.r10,
                                      r.r11,
                                      r.r12,
                                      r.r13,
                                      r.r14,
                                      r.r15,
                                      r.rdi,
                                      r.rsi,
                                      r.rbp,
                                      r.rbx,
                                      r.rdx,
                                      r.orig_rax,
                                      r.rcx,
                                      r.rsp,
                                      r.rip - kSystemCallBytes,
                                      r.eflags,
                                      r.cs | r.ss << 48};
  std::memcpy(frame.context.uc_mcontext.gregs, saved, sizeof saved);
  const iovec ours{&frame, sizeof frame}, theirs{reinterpret_cast<void*>(address), sizeof frame};
  if (process_vm_writev(tid_, &ours, 1, &theirs, 1, 0) != sizeof frame)
    return fail_errno("write to", "its stack");

  r.rip = call.function;
  r.rsp = address + offsetof(Frame, return_address);
  r.rdi = address + offsetof(Frame, text);
  r.rsi = call.number;
  r.rax = 0;
  r.orig_rax = -1;  // There is no system call to restart.
  if (ptrace(PTRACE_SETREGS, tid_, nullptr, &r) != 0) return fail_errno("set", "its registers");
  return {};
}
#else
bool BorrowedThread::sleeps_in_poll() const { return true; }
Result<> BorrowedThread::prepare(const RemoteCall&) const {
  return fail("attaching needs an x86-64 processor");
}
#endif

}  // namespace gpudiag
