#include "record/attach/injection.h"

#include <dlfcn.h>
#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/processes.h"
#include "probe/sysfs_files.h"
#include "record/attach/borrowed_thread.h"
#include "symbols/process_image.h"
#include "wire/spool_format.h"

namespace gpudiag {
namespace {

// The driver's own threads are "cuda-EvtHandlr", and since driver 525 also "cuda" and 11 hexadecimal digits.
// They sleep in poll(). Once stopped, as by Ctrl-Z, a thread sleeps on in another call until it wakes, which
// the first kind does ten times a second.
std::vector<pid_t> driver_threads(pid_t pid) {
  const std::string tasks = fmt::format("/proc/{}/task/", pid);
  std::vector<pid_t> threads;
  for (const std::string& tid : names_in(tasks)) {
    const std::string name = read_attribute(tasks + tid + "/comm");
    const auto id = static_cast<pid_t>(parse_int(tid).value_or(pid));
    const bool numbered = name.starts_with("cuda") && name.size() == 15 &&
                          name.find_first_not_of("0123456789abcdef", 4) == std::string::npos;
    if (id != pid && (numbered || name == "cuda-EvtHandlr"))
      threads.insert(numbered ? threads.end() : threads.begin(), id);
  }
  return threads;
}

Result<> check_state(pid_t pid, const std::string& library, const std::string& folder) {
  const std::string proc = fmt::format("/proc/{}", pid);
  if (link_target(proc + "/ns/pid") != link_target("/proc/self/ns/pid") ||
      !same_file(proc + "/root" + library, library) || !same_file(proc + "/root" + folder, folder))
    return fail("it is in a container, or has a /tmp of its own")
        .hint("Run gpudiag inside the container, or set TMPDIR to a folder that both see.");
  if (const int64_t tracer = parse_int(process_status(pid, "TracerPid")).value_or(0); tracer != 0)
    return fail("process {} ({}) is tracing it", tracer, process_name(tracer))
        .hint("End that debugger first.");
  if (contains(process_status(pid, "x86_Thread_features"), "shstk"))
    return fail("it runs with a shadow stack, which forbids borrowing a thread");
  return {};
}

// The first of `threads` to be found asleep.
Result<std::pair<pid_t, BorrowedThread>> borrow_one_of(const std::vector<pid_t>& threads) {
  for (const int64_t end_ns = monotonic_ns() + 10 * kSecond; monotonic_ns() < end_ns;) {
    for (const pid_t tid : threads) {
      GPUDIAG_TRY(std::optional<BorrowedThread> thread, BorrowedThread::borrow(tid));
      if (thread) return std::pair(tid, *std::move(thread));
    }

    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return fail("no thread of its CUDA driver came to rest in 10 s");
}

std::optional<uint64_t> symbol_in(const ProcessImage& image, std::string_view library,
                                  const std::string& name) {
  for (const auto& [found, address] : image.symbols(library, name)) {
    const bool in_library = file_name_of(image.locate(address).path).starts_with(library);
    if (in_library && found.substr(0, found.find('@')) == name) return address;
  }
  return std::nullopt;
}

}  // namespace

std::vector<pid_t> cuda_processes_from(pid_t pid) {
  std::vector<pid_t> found;
  for (const std::string& name : names_in("/proc")) {
    const auto other = static_cast<pid_t>(parse_int(name).value_or(0));
    if (is_or_descends_from(other, pid) && !driver_threads(other).empty()) found.push_back(other);
  }
  return found;
}

Result<> inject_into(pid_t pid, const std::string& library, const std::string& folder, int64_t duration_ns) {
  GPUDIAG_CHECK(check_state(pid, library, folder));
  ProcessImage image(pid);
  // Before glibc 2.34 it has a library of its own.
  std::optional<uint64_t> load = symbol_in(image, "libc.so", "dlopen");
  if (!load) load = symbol_in(image, "libdl", "dlopen");
  std::optional<uint64_t> signal_return = image.find_code("libc.so", kSignalReturnCode);
  if (!signal_return) signal_return = image.find_code("libc-", kSignalReturnCode);
  if (!load || !signal_return) return fail("its C library is not glibc, or cannot be read");

  std::vector<pid_t> threads = driver_threads(pid);
  const auto entry = [&] { return symbol_in(image, file_name_of(library), wire::kAttachFunction); };
  if (!entry()) {
    GPUDIAG_TRY(const auto loader, borrow_one_of(threads));
    GPUDIAG_CHECK(loader.second.prepare({*load, library, RTLD_NOW, *signal_return}));
    threads = {loader.first};  // When it sleeps again, the library is loaded.
  }
  GPUDIAG_TRY(const auto starter, borrow_one_of(threads));
  image.refresh();
  const std::optional<uint64_t> start = entry();
  if (!start)
    return fail("it could not load {}", library)
        .hint("Its user must be able to read that file, and its C library must be as new as gpudiag's.");
  return starter.second.prepare({*start, folder, static_cast<uint64_t>(duration_ns), *signal_return});
}

}  // namespace gpudiag
