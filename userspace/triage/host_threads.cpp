#include "triage/host_threads.h"

#include <elfutils/libdwfl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>
#include <memory>
#include <thread>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/host_module.h"
#include "triage/backtrace.h"

namespace gpudiag::triage {
namespace {

constexpr size_t kMaxHostFrames = 128;
constexpr int64_t kStopPatienceNs = 200 * kMillisecond;

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  for (const std::string& name : names_in(folder)) {
    if (const auto number = parse_int<int>(name)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

struct TaskStatus {
  std::string name;
  char state = '?';
  pid_t parent = 0;
};

// The line is "PID (NAME) STATE PARENT ...", and the name may hold anything.
TaskStatus task_status(const std::string& folder) {
  const std::string line = read_file(folder + "/stat").value_or("");
  const size_t open = line.find('(');
  const size_t close = line.rfind(") ");
  if (close == std::string::npos || open > close) return {};
  const auto fields = split(std::string_view(line).substr(close + 2), ' ');
  if (fields.size() < 2 || fields[0].empty()) return {};
  return {line.substr(open + 1, close - open - 1), fields[0][0], parse_int<pid_t>(fields[1]).value_or(0)};
}

std::string state_word(char state) {
  if (state == 'R') return "running";
  if (state == 'S') return "sleeping";
  if (state == 'D') return "uninterruptible";
  return state == 'T' || state == 't' ? "stopped" : "unknown";
}

class Unwinder {
 public:
  explicit Unwinder(pid_t pid) {
    // Debug files are looked for on this machine only.
    static const Dwfl_Callbacks callbacks{dwfl_linux_proc_find_elf, dwfl_build_id_find_debuginfo};
    dwfl_.reset(dwfl_begin(&callbacks));
    if (dwfl_ && (dwfl_linux_proc_report(dwfl_.get(), pid) != 0 ||
                  dwfl_report_end(dwfl_.get(), nullptr, nullptr) != 0 ||
                  dwfl_linux_proc_attach(dwfl_.get(), pid, true) != 0))
      dwfl_.reset();
  }

  // libdw could stop the thread too, but would wait for ever for one that is stuck in a driver.
  std::vector<uint64_t> addresses(pid_t tid) const {
    std::vector<uint64_t> found;
    if (!dwfl_ || ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return found;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    siginfo_t stop{};
    for (const int64_t deadline_ns = monotonic_ns() + kStopPatienceNs; stop.si_pid == 0;) {
      if (waitid(P_PID, tid, &stop, WSTOPPED | WNOHANG | __WALL) != 0 || monotonic_ns() > deadline_ns)
        return found;
      if (stop.si_pid == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    dwfl_getthread_frames(dwfl_.get(), tid, add_address, &found);
    const bool intercepted_signal = stop.si_status >> 8 == 0;
    ptrace(PTRACE_DETACH, tid, nullptr, intercepted_signal ? long{stop.si_status} : 0L);
    return found;
  }

  void add_frames(uint64_t address, Backtrace& backtrace) {
    Dwfl_Module* module = dwfl_addrmodule(dwfl_.get(), address);
    if (module == nullptr) {
      backtrace.emplace_back();
      return;
    }
    const char* path =
        dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    Dwarf_Addr bias = 0;
    dwfl_module_getelf(module, &bias);
    const size_t first = backtrace.size();
    append_frames(modules_.try_emplace(path, path).first->second.frames_at(address - bias), backtrace);
    for (StackFrame& frame : std::span(backtrace).subspan(first)) {
      frame.module = file_name_of(path);
      if (frame.function.empty()) frame.offset = address - bias;
    }
  }

 private:
  static int add_address(Dwfl_Frame* frame, void* target) {
    auto& found = *static_cast<std::vector<uint64_t>*>(target);
    Dwarf_Addr pc = 0;
    bool is_innermost = false;
    if (!dwfl_frame_pc(frame, &pc, &is_innermost)) return DWARF_CB_ABORT;
    found.push_back(is_innermost ? pc : pc - 1);
    return found.size() < kMaxHostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_{nullptr, dwfl_end};
  std::map<std::string, HostModule> modules_;
};

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_gpu_call(const StackFrame& frame) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"cuda", "cu", "nccl"}, [&](auto prefix) {
    const std::string& name = frame.function;
    return name.starts_with(prefix) && std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0;
  });
}

bool in_c_library(const StackFrame& frame) {
  return starts_with_any(frame.module, {"libc.so", "libc-", "libpthread", "[vdso"});
}

bool in_tooling(const StackFrame& frame) {
  return starts_with_any(frame.module, {"libcuda.so", "libcudadebugger", "libcupti", "libgpudiag_inject"});
}

void interpret(HostThreads& threads, bool is_main) {
  const Backtrace& frames = threads.backtrace;
  const auto call = std::find_if(frames.rbegin(), frames.rend(), is_gpu_call);
  const auto caller = std::ranges::find_if_not(frames, in_c_library);
  threads.helper =
      !is_main && std::ranges::any_of(frames, in_tooling) &&
      std::ranges::all_of(frames, [](const auto& frame) { return in_tooling(frame) || in_c_library(frame); });
  // In a stripped program, the call that led into the driver has no name.
  const bool in_driver =
      !threads.helper && caller != frames.end() && caller->module.starts_with("libcuda.so");
  threads.waits_for_gpu = in_driver || (call != frames.rend() && !threads.helper);
  if (call != frames.rend()) {
    threads.blocked_in = call->function;
  } else if (in_driver) {
    threads.blocked_in = caller->module;
  } else if (caller != frames.begin() && threads.state != "running" && !std::prev(caller)->function.empty()) {
    threads.blocked_in = std::prev(caller)->function;
  }
}

std::vector<HostThreads> trace_threads(pid_t pid) {
  Unwinder unwinder(pid);
  std::vector<HostThreads> groups;
  std::map<std::tuple<char, std::string, std::vector<uint64_t>>, size_t> known;
  for (const int tid : numbers_in(fmt::format("/proc/{}/task", pid))) {
    const std::string folder = fmt::format("/proc/{}/task/{}", pid, tid);
    const TaskStatus status = task_status(folder);
    if (status.state == 'Z' || status.state == '?') continue;
    std::string wait_channel(trim(read_file(folder + "/wchan").value_or("")));
    if (wait_channel == "0") wait_channel.clear();
    const std::vector<uint64_t> addresses = unwinder.addresses(tid);

    const auto [entry, added] = known.try_emplace({status.state, wait_channel, addresses}, groups.size());
    if (added) {
      groups.push_back({pid, status.name, {}, state_word(status.state), wait_channel});
      for (const uint64_t address : addresses) unwinder.add_frames(address, groups.back().backtrace);
      interpret(groups.back(), tid == pid);
    }
    groups[entry->second].tids.push_back(tid);
  }
  return groups;
}

}  // namespace

std::vector<pid_t> process_tree(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const int pid : numbers_in("/proc"))
    children.emplace(task_status(fmt::format("/proc/{}", pid)).parent, pid);
  std::vector<pid_t> tree = {root};
  for (size_t i = 0; i < tree.size(); ++i) {
    while (const auto child = children.extract(tree[i])) tree.push_back(child.mapped());
  }
  return tree;
}

std::vector<HostThreads> inspect_host_threads(pid_t pid) {
  std::vector<HostThreads> groups;
  // When the tracing thread ends, the kernel lets go of any thread that never stopped.
  std::thread([&] { groups = trace_threads(pid); }).join();
  return groups;
}

}  // namespace gpudiag::triage
