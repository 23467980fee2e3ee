// SPDX-License-Identifier: MIT
#include "inject/right_of_way.h"

#include <glob.h>
#include <sched.h>

#include <cstdio>
#include <cstring>
#include <future>
#include <span>
#include <thread>
#include <vector>

namespace gpudiag::inject {
namespace {

struct TaskState {
  int64_t tid = 0;
  bool is_ours = false;
  bool running = false;
  int64_t cpu = 0;
};

// See proc_pid_stat(5).
std::vector<TaskState> task_states() {
  constexpr int kFieldsFromStateToCpu = 36;
  std::vector<TaskState> states;
  glob_t files{};
  glob("/proc/self/task/*/stat", GLOB_NOSORT, nullptr, &files);
  for (const char* path : std::span(files.gl_pathv, files.gl_pathc)) {
    char line[1024] = "";
    if (FILE* file = std::fopen(path, "re")) {
      if (std::fgets(line, sizeof line, file) == nullptr) *line = 0;
      std::fclose(file);
    }
    const char* name_end = std::strrchr(line, ')');
    const char* field = name_end;
    for (int i = 0; i <= kFieldsFromStateToCpu && field != nullptr; ++i) field = std::strchr(field + 1, ' ');
    if (field != nullptr)
      states.push_back({std::strtol(line, nullptr, 10), std::strstr(line, "(gpudiag)") != nullptr,
                        name_end[2] == 'R', std::strtol(field, nullptr, 10)});
  }
  globfree(&files);
  return states;
}

void move_about(pid_t waiter, const std::future<void>& done) {
  cpu_set_t usual;
  if (sched_getaffinity(waiter, sizeof usual, &usual) != 0) return;
  for (size_t turn = 0; done.wait_for(std::chrono::milliseconds(30)) == std::future_status::timeout; ++turn) {
    std::vector<TaskState> others = task_states();
    std::erase_if(others, [](const TaskState& task) { return task.is_ours || !task.running; });
    if (others.empty()) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(others[turn % others.size()].cpu, &one);
    sched_setaffinity(waiter, sizeof one, &one);
  }
  // Threads that it started meanwhile have its name and its CPU.
  for (const TaskState& task : task_states()) {
    if (task.is_ours) sched_setaffinity(static_cast<pid_t>(task.tid), sizeof usual, &usual);
  }
}

}  // namespace

void beside_running_threads(const std::function<void()>& work) {
  std::promise<void> done;
  std::jthread mover;
  try {
    mover = std::jthread(move_about, gettid(), done.get_future());
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): without a thread, `work` just waits.
  }
  work();
  done.set_value();
}

}  // namespace gpudiag::inject
