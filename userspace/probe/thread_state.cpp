#include "probe/thread_state.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#ifdef __x86_64__
#include <asm/perf_regs.h>
#endif

#include <cstring>

#include "base/text.h"

namespace gpudiag {

size_t read_process_memory(pid_t pid, uint64_t address, void* into, size_t size) {
  // Unlike /proc/PID/mem, this never reaches into a device's memory.
  const iovec local{into, size}, remote{reinterpret_cast<void*>(address), size};
  return std::max<ssize_t>(process_vm_readv(pid, &local, 1, &remote, 1, 0), 0);
}

bool ThreadSleep::on_futex() const { return system_call == SYS_futex; }

std::string ThreadSleep::name() const {
#define GPUDIAG_CALL(name) \
  { SYS_##name, #name }
  // clang-format off
  static constexpr std::pair<int64_t, const char*> kNames[] = {
      {kUnknownCall, "a system call"},
      {-1, "a page fault or a stop"}, GPUDIAG_CALL(futex), GPUDIAG_CALL(read), GPUDIAG_CALL(readv),
      GPUDIAG_CALL(pread64), GPUDIAG_CALL(preadv), GPUDIAG_CALL(write), GPUDIAG_CALL(writev),
      GPUDIAG_CALL(pwrite64), GPUDIAG_CALL(pwritev), GPUDIAG_CALL(openat), GPUDIAG_CALL(close),
      GPUDIAG_CALL(fsync), GPUDIAG_CALL(fdatasync), GPUDIAG_CALL(flock), GPUDIAG_CALL(fcntl),
      GPUDIAG_CALL(newfstatat), GPUDIAG_CALL(statx), GPUDIAG_CALL(getdents64), GPUDIAG_CALL(nanosleep),
      GPUDIAG_CALL(clock_nanosleep), GPUDIAG_CALL(pselect6), GPUDIAG_CALL(ppoll), GPUDIAG_CALL(epoll_pwait),
      GPUDIAG_CALL(connect), GPUDIAG_CALL(accept), GPUDIAG_CALL(accept4), GPUDIAG_CALL(recvfrom),
      GPUDIAG_CALL(recvmsg), GPUDIAG_CALL(sendto), GPUDIAG_CALL(sendmsg), GPUDIAG_CALL(wait4),
      GPUDIAG_CALL(waitid), GPUDIAG_CALL(clone), GPUDIAG_CALL(io_getevents), GPUDIAG_CALL(io_uring_enter),
      GPUDIAG_CALL(ioctl), GPUDIAG_CALL(mmap), GPUDIAG_CALL(munmap), GPUDIAG_CALL(madvise),
#ifdef __x86_64__
      GPUDIAG_CALL(poll), GPUDIAG_CALL(select), GPUDIAG_CALL(epoll_wait), GPUDIAG_CALL(stat), GPUDIAG_CALL(vfork),
#endif
  };
  // clang-format on
#undef GPUDIAG_CALL
  for (const auto& [number, name] : kNames) {
    if (number == system_call) return name;
  }
  return fmt::format("system call {}", system_call);
}

Result<ThreadState> ThreadState::open(pid_t pid, pid_t tid, const std::string& proc) {
  const std::string folder = fmt::format("{}/{}/task/{}/", proc, pid, tid);
  // Some sandboxes, such as gVisor, lack the first file.
  const bool names_calls = path_exists(folder + "syscall");
  GPUDIAG_TRY(UniqueFd file, open_file(folder + (names_calls ? "syscall" : "stat"), O_RDONLY));
  return ThreadState(std::move(file), names_calls);
}

Result<std::optional<ThreadSleep>> ThreadState::sleep() const {
  char text[256];
  const ssize_t size = pread(file_.get(), text, sizeof text, 0);
  if (size < 0) return fail_errno("read", "a thread's state");
  if (!names_calls_) {
    const std::string_view stat(text, size);
    const std::string_view state = stat.substr(std::min(stat.rfind(") "), stat.size()), 3);
    if (state.empty() || state == ") Z" || state == ") X") return fail("the thread has ended");
    return state == ") R" ? std::nullopt : std::optional(ThreadSleep());
  }
  // "running", or the call's number, its arguments if there is one, and the two pointers.
  const std::vector<std::string_view> fields = split(trim({text, static_cast<size_t>(size)}), ' ');
  if (fields.size() < 3) return std::nullopt;
  const auto hex = [](std::string_view field) {
    return field.starts_with("0x") ? parse_int<uint64_t>(field.substr(2), 16).value_or(0) : 0;
  };
  if (hex(fields[fields.size() - 2]) == 0) return fail("the thread has ended");
  return ThreadSleep{parse_int(fields[0]).value_or(-1), hex(fields[1]), hex(fields[fields.size() - 2]),
                     hex(fields.back())};
}

Result<RunningSnapshots> RunningSnapshots::open([[maybe_unused]] pid_t tid,
                                                [[maybe_unused]] int64_t period_ns) {
#ifdef __x86_64__
  perf_event_attr request{};
  request.config = PERF_COUNT_SW_TASK_CLOCK;
  request.sample_period = period_ns;
  request.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  request.sample_regs_user = 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;
  request.sample_stack_user = ThreadSnapshot::kStackBytes;
  GPUDIAG_TRY(auto ring, PerfRing::open(request, tid, -1, 8 * ThreadSnapshot::kStackBytes));
  return RunningSnapshots(std::move(ring), period_ns);
#else
  return fail("native stacks are read only on x86-64");
#endif
}

void RunningSnapshots::set_period(int64_t period_ns) {
  if (std::exchange(period_ns_, period_ns) != period_ns)
    ioctl(ring_->fd(), PERF_EVENT_IOC_PERIOD, &period_ns);
}

std::optional<ThreadSnapshot> RunningSnapshots::newest() {
  // The stack follows, and then how much of it was filled.
  struct Start {
    perf_event_header header;
    int64_t time_ns;
    uint64_t abi, frame_pointer, stack_pointer, instruction, stack_bytes;
  };
  std::optional<ThreadSnapshot> snapshot;
  ring_->take([&](uint32_t type, std::string_view record) {
    Start start{};
    uint64_t filled_bytes = 0;
    if (type != PERF_RECORD_SAMPLE || record.size() < sizeof start + sizeof filled_bytes) return;
    std::memcpy(&start, record.data(), sizeof start);
    std::memcpy(&filled_bytes, record.end() - sizeof filled_bytes, sizeof filled_bytes);
    if (start.abi != PERF_SAMPLE_REGS_ABI_64) return;
    snapshot = {start.time_ns, start.instruction, start.stack_pointer, start.frame_pointer,
                std::string(record.substr(sizeof start, std::min(filled_bytes, start.stack_bytes)))};
  });
  return snapshot;
}

bool may_read_memory(pid_t pid) {
  // Nothing lies at address 0, so the only good answer is EFAULT.
  char byte = 0;
  return read_process_memory(pid, 0, &byte, 1) > 0 || errno == EFAULT;
}

}  // namespace gpudiag
