#include "record/program.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/subprocess.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// All but faults, and the stops with which a terminal answers a background job.
sigset_t signals_to_hold() {
  sigset_t set;
  sigfillset(&set);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGTTIN, SIGTTOU})
    sigdelset(&set, signal);
  return set;
}

// Lets a signal take its default action on this process, even if it is held.
void suffer(int signal) {
  const sighandler_t handler = ::signal(signal, SIG_DFL);
  sigset_t one;
  sigset_t before;
  sigemptyset(&one);
  sigaddset(&one, signal);
  raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &one, &before);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::signal(signal, handler);
}

bool become(const Account& account) {
  return initgroups(account.name.c_str(), account.gid) == 0 && setgid(account.gid) == 0 &&
         setuid(account.uid) == 0 && setenv("HOME", account.home.c_str(), 1) == 0 &&
         setenv("USER", account.name.c_str(), 1) == 0 && setenv("LOGNAME", account.name.c_str(), 1) == 0;
}

}  // namespace

Result<Account> find_account(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr) return fail("there is no user named '{}'", name);
  if (geteuid() != 0 && entry->pw_uid != geteuid())
    return fail("only root can run a program as {}", name).hint("run with sudo");
  return Account{name, entry->pw_dir, entry->pw_uid, entry->pw_gid};
}

Result<Program> Program::start(const std::vector<std::string>& command,
                               const std::map<std::string, std::string>& added_environment,
                               const std::optional<Account>& account, const Hooks& hooks) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return fail_errno("run", command[0]);
  const UniqueFd failure_reader(ends[0]);
  UniqueFd failure_writer(ends[1]);

  const sigset_t held = signals_to_hold();
  sigset_t original_mask;
  sigprocmask(SIG_BLOCK, &held, &original_mask);
  // If it was ignored, the program's status would be thrown away.
  const sighandler_t original_on_child = signal(SIGCHLD, SIG_DFL);

  Program program(hooks);
  program.pid_ = fork();
  if (program.pid_ < 0) return fail_errno("run", command[0]);
  if (program.pid_ == 0) {
    for (const auto& [name, value] : added_environment) setenv(name.c_str(), value.c_str(), 1);
    signal(SIGCHLD, original_on_child);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    if (!account || account->uid == geteuid() || become(*account))
      execvp(command[0].c_str(), exec_array(command).data());
    const int code = errno;
    _exit(write(failure_writer.get(), &code, sizeof code) > 0 ? 127 : 126);
  }

  failure_writer = UniqueFd();
  if (int code = 0; read(failure_reader.get(), &code, sizeof code) > 0) {
    waitpid(program.pid_, nullptr, 0);
    errno = code;
    return fail_errno("run", command[0]);
  }
  return program;
}

void Program::pass_on(const siginfo_t& info) {
  const int signal = info.si_signo;
  if (signal == SIGINT) ++interrupts_;
  if (!end_signal_ && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)) end_signal_ = signal;
  if (signal == SIGTSTP) asked_to_stop_ = true;
  // Our own writes raise SIGPIPE and SIGXFSZ in our own name.
  const bool from_a_process = info.si_code <= 0;
  if (signal == SIGCHLD || (from_a_process && info.si_pid == getpid())) return;
  if (signal == SIGCONT) {
    if (helper_.sent(info)) return;
    helper_.resume();
    if (is_stopped(pid_)) kill(pid_, SIGCONT);
    return;
  }
  const bool already_delivered = helper_.also_got(signal) && getpgid(pid_) == getpgrp();
  if (!already_delivered && !(from_a_process && info.si_pid == pid_)) kill(pid_, signal);
}

// A shell waits for us, not for the program. SIGSTOP comes from tools that will continue the program
// themselves, unless it is the program's answer to Ctrl-Z.
void Program::stop_with_program(int signal) {
  if (!std::exchange(asked_to_stop_, false) && signal == SIGSTOP) return;
  if (before_stop_) before_stop_();
  helper_.wake_us_with(pid_);
  suffer(signal);
  helper_.wake_us_with(0);
}

std::optional<int> Program::wait(int64_t timeout_ns) {
  const sigset_t held = signals_to_hold();
  const timespec timeout = {timeout_ns / kSecond, timeout_ns % kSecond};
  siginfo_t info{};
  // SIGCHLD comes out first, but a request to stop must be known before the stop that answers it.
  for (int signal = sigtimedwait(&held, &info, &timeout); signal > 0;) {
    pass_on(info);
    const timespec now{};
    signal = signal == SIGCHLD ? sigtimedwait(&held, &info, &now) : 0;
  }

  int status = 0;
  if (waitpid(pid_, &status, WNOHANG | WUNTRACED) != pid_) return std::nullopt;
  if (WIFSTOPPED(status)) {
    stop_with_program(WSTOPSIG(status));
    return std::nullopt;
  }
  helper_.dismiss();
  return status;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void repeat_fatal_signal(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return;
  prctl(PR_SET_DUMPABLE, 0);
  suffer(WTERMSIG(wait_status));
}

}  // namespace gpudiag
