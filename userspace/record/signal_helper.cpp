#include "record/signal_helper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "probe/processes.h"

namespace gpudiag {
namespace {

struct HelperRequest {
  int signal = 0;     // Did this arrive? Answered with one byte.
  pid_t stopped = 0;  // Or: watch this process until the next request.
};

bool receive_signal(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  const timespec patience = {0, 10 * kMillisecond};
  return sigtimedwait(&one, nullptr, &patience) == signal;
}

// Keeps waking the parent, which may not have stopped yet, until it says that it runs.
void wake_parent_with(pid_t stopped, pid_t parent) {
  constexpr int kPeriodMs = 100;
  for (pollfd request = {STDIN_FILENO, POLLIN, 0}; poll(&request, 1, kPeriodMs) == 0;) {
    if (!is_stopped(stopped)) kill(parent, SIGCONT);
  }
}

void serve_parent(pid_t parent) {
  for (HelperRequest request; read(STDIN_FILENO, &request, sizeof request) == sizeof request;) {
    if (request.stopped != 0) wake_parent_with(request.stopped, parent);
    if (request.signal == 0) continue;
    const char seen = receive_signal(request.signal) ? 1 : 0;
    if (write(STDIN_FILENO, &seen, 1) != 1) return;
  }
}

bool ask_helper(const UniqueFd& socket, const HelperRequest& request) {
  return socket && send(socket.get(), &request, sizeof request, MSG_NOSIGNAL) == sizeof request;
}

}  // namespace

SignalHelper::SignalHelper(const std::function<void()>& if_killed) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ > 0) socket_ = std::move(ours);
  if (pid_ != 0) return;

  // Under another name, so that a signal sent by name to gpudiag is passed on.
  prctl(PR_SET_NAME, "signal-helper");
  dup2(theirs.get(), STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  serve_parent(parent);
  if (if_killed) if_killed();
  _exit(0);
}

bool SignalHelper::also_got(int signal) const {
  char seen = 0;
  return ask_helper(socket_, {.signal = signal}) && read(socket_.get(), &seen, 1) == 1 && seen == 1;
}

void SignalHelper::wake_us_with(pid_t pid) const { ask_helper(socket_, {.stopped = pid}); }

void SignalHelper::resume() const {
  if (socket_ && is_stopped(pid_)) kill(pid_, SIGCONT);
}

void SignalHelper::dismiss() {
  if (!socket_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  socket_ = UniqueFd();
}

bool is_stopped(pid_t pid) { return process_status(pid, "State").starts_with('T'); }

}  // namespace gpudiag
