#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "record/signal_helper.h"

namespace gpudiag {

struct Account {
  std::string name;
  std::string home;
  uid_t uid = 0;
  gid_t gid = 0;
};

Result<Account> find_account(const std::string& name);

// Runs the user's program as if we were not there: it has our descriptors, signal state and process group,
// and gets each signal that is sent to us exactly once. When job control stops it, we stop too.
//
// From start() on, this process blocks those signals. Call it before starting any thread.
class Program {
 public:
  struct Hooks {
    std::function<void()> before_stop;  // This process is about to stop with the program.
    std::function<void()> if_killed;    // Runs in another process, if this one ends before the program.
  };

  static Result<Program> start(const std::vector<std::string>& command,
                               const std::map<std::string, std::string>& added_environment,
                               const std::optional<Account>& account, const Hooks& hooks = {});

  // Passes signals on for up to `timeout_ns`. Returns waitpid's status once the program has ended.
  std::optional<int> wait(int64_t timeout_ns);

  pid_t pid() const { return pid_; }

  // How often wait() has seen SIGINT.
  int interrupts() const { return interrupts_; }
  // The first signal that wait() has seen of those that ask a program to end.
  std::optional<int> end_signal() const { return end_signal_; }

 private:
  explicit Program(const Hooks& hooks) : before_stop_(hooks.before_stop), helper_(hooks.if_killed) {}
  void pass_on(const siginfo_t& info);
  void stop_with_program(int signal);

  pid_t pid_ = 0;
  int interrupts_ = 0;
  std::optional<int> end_signal_;
  bool asked_to_stop_ = false;
  std::function<void()> before_stop_;
  SignalHelper helper_;
};

// 128 plus the signal, if one ended the program.
int shell_status(int wait_status);

// If a signal ended the program, ends this process by the same one, without a core dump. Otherwise returns.
void repeat_fatal_signal(int wait_status);

}  // namespace gpudiag
