// SPDX-License-Identifier: MIT
// Stands between a program and the CUDA driver, through the dynamic linker's auditing interface: see
// rtld-audit(7). It logs launches, copies and waits for `triage`, since the driver writes no core dump while
// CUPTI is on, and shows them to the sampler of `record --sample`.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <tuple>
#include <utility>

#include "wire/call_log.h"
#include "wire/driver_hook.h"
#include "wire/spool_format.h"

namespace gpudiag::audit {
namespace {

using wire::CallKind;
using wire::DriverFunction;
using wire::Word;
using wire::Words;

enum class Layout {
  kOpaque,
  kLookUp,
  kUnlogged,
  kTeardown,
  kBeginCapture,
  kEndCapture,
  kLaunch,
  kLaunchConfig,
  kSized
};

struct Logged {
  std::string_view name;
  CallKind kind;
  Layout layout = Layout::kOpaque;
  size_t size_word = 2;  // For kSized: the argument that counts units.
  uint64_t unit_bytes = 1;

  bool always_handled() const {
    return layout == Layout::kLookUp || layout == Layout::kTeardown || layout == Layout::kBeginCapture ||
           layout == Layout::kEndCapture;
  }
};

constexpr Logged kLogged[] = {
    {"cuGetProcAddress", {}, Layout::kLookUp},
    {"cuEventRecord", {}, Layout::kUnlogged},
    {"cuEventRecordWithFlags", {}, Layout::kUnlogged},
    {"cuStreamWaitEvent", {}, Layout::kUnlogged},
    {"cuMemAlloc", {}, Layout::kUnlogged},
    {"cuMemFree", {}, Layout::kUnlogged},
    {"cuMemHostAlloc", {}, Layout::kUnlogged},
    {"cuMemFreeHost", {}, Layout::kUnlogged},
    {"cuMemHostRegister", {}, Layout::kUnlogged},
    {"cuMemCreate", {}, Layout::kUnlogged},
    {"cuMemUnmap", {}, Layout::kUnlogged},
    {"cuMemSetAccess", {}, Layout::kUnlogged},
    {"cuCtxDestroy", {}, Layout::kTeardown},
    {"cuGreenCtxDestroy", {}, Layout::kTeardown},
    {"cuDevicePrimaryCtxRelease", {}, Layout::kTeardown},
    {"cuDevicePrimaryCtxReset", {}, Layout::kTeardown},
    {"cuStreamBeginCapture", {}, Layout::kBeginCapture},
    {"cuStreamBeginCaptureToGraph", {}, Layout::kBeginCapture},
    {"cuStreamEndCapture", {}, Layout::kEndCapture},
    {"cuLaunchKernel", CallKind::kLaunch, Layout::kLaunch},
    {"cuLaunchCooperativeKernel", CallKind::kLaunch, Layout::kLaunch},
    {"cuLaunchKernelEx", CallKind::kLaunch, Layout::kLaunchConfig},
    {"cuGraphLaunch", CallKind::kGraph},
    {"cuMemcpy", CallKind::kCopy, Layout::kSized},
    {"cuMemcpyHtoD", CallKind::kCopy, Layout::kSized},
    {"cuMemcpyDtoH", CallKind::kCopy, Layout::kSized},
    {"cuMemcpyDtoD", CallKind::kCopy, Layout::kSized},
    {"cuMemcpyPeer", CallKind::kCopy, Layout::kSized, 4},
    {"cuMemcpy2D", CallKind::kCopy},
    {"cuMemcpy2DUnaligned", CallKind::kCopy},
    {"cuMemcpy3D", CallKind::kCopy},
    {"cuMemcpyBatch", CallKind::kCopy},
    {"cuMemsetD8", CallKind::kMemset, Layout::kSized},
    {"cuMemsetD16", CallKind::kMemset, Layout::kSized, 2, 2},
    {"cuMemsetD32", CallKind::kMemset, Layout::kSized, 2, 4},
    {"cuCtxSynchronize", CallKind::kWait},
    {"cuStreamSynchronize", CallKind::kWait},
    {"cuEventSynchronize", CallKind::kWait},
};

// One for each variant of a function that the program asks for.
struct Slot {
  std::atomic<Word> target;
  const Logged* logged;
  bool asynchronous;
  bool per_thread;
  bool only_observed;  // Nothing is to be done with a call unless there is an observer.
  bool launches;
  bool waits;
};

constexpr size_t kSlotCount = 160;
std::array<Slot, kSlotCount> slots;
std::atomic<size_t> slots_taken;

wire::DriverHook hook;
std::atomic<int> open_captures;
char folder[PATH_MAX];  // Empty if calls are not logged.
std::atomic<const link_map*> driver;

// Set up by the first call. A thread that comes meanwhile goes unlogged.
std::atomic_flag log_claimed;
std::atomic<wire::CallLog*> call_log;
using NameGetter = int (*)(const char**, Word);
NameGetter get_function_name;
NameGetter get_kernel_name;

wire::CallLog* open_log() {
  if (call_log != nullptr || log_claimed.test_and_set()) return call_log;
  if (void* handle = dlmopen(LM_ID_BASE, driver.load()->l_name, RTLD_LAZY | RTLD_NOLOAD)) {
    get_function_name = reinterpret_cast<NameGetter>(dlsym(handle, "cuFuncGetName"));
    get_kernel_name = reinterpret_cast<NameGetter>(dlsym(handle, "cuKernelGetName"));
  }
  char path[sizeof folder + 32];
  snprintf(path, sizeof path, "%s/calls.%d", folder, getpid());
  const int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (fd < 0) return nullptr;
  // With the space reserved, a full disk cannot crash the program.
  if (posix_fallocate(fd, 0, sizeof(wire::CallLog)) == 0) {
    void* mapped = mmap(nullptr, sizeof(wire::CallLog), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped != MAP_FAILED) call_log = static_cast<wire::CallLog*>(mapped);
  }
  close(fd);
  return call_log;
}

template <size_t kSize>
void set_text(char (&target)[kSize], std::string_view text, std::string_view suffix = "") {
  size_t size = text.copy(target, kSize - 1);
  size += suffix.copy(target + size, kSize - 1 - size);
  target[size] = '\0';
}

const char* name_from(NameGetter getter, Word handle) {
  const char* name = nullptr;
  return getter != nullptr && getter(&name, handle) == 0 ? name : nullptr;
}

// A launch takes a CUfunction or a CUkernel. Asking for the wrong kind is slow, so the latter are remembered.
const char* kernel_name(Word handle) {
  static std::array<std::atomic<Word>, 1021> kernels;
  std::atomic<Word>& known = kernels[handle % kernels.size()];
  const char* name = known == handle ? name_from(get_kernel_name, handle) : nullptr;
  if (name == nullptr) name = name_from(get_function_name, handle);
  if (name == nullptr && (name = name_from(get_kernel_name, handle)) != nullptr) known = handle;
  return name != nullptr ? name : "";
}

void describe(const Slot& slot, const Words& words, wire::LoggedCall& call) {
  const Logged& logged = *slot.logged;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  call.time_ns = now.tv_sec * 1'000'000'000 + now.tv_nsec;
  call.kind = logged.kind;
  call.result = wire::kNotReturned;
  call.bytes = logged.layout == Layout::kSized ? words[logged.size_word] * logged.unit_bytes : 0;
  set_text(call.function, logged.name, slot.asynchronous ? "Async" : "");

  uint32_t sizes[6] = {};
  Word kernel = 0;
  if (logged.layout == Layout::kLaunch) {
    kernel = words[0];
    for (size_t i = 0; i < std::size(sizes); ++i) sizes[i] = static_cast<uint32_t>(words[i + 1]);
  } else if (logged.layout == Layout::kLaunchConfig && words[0] != 0) {
    kernel = words[1];
    std::memcpy(sizes, reinterpret_cast<const void*>(words[0]), sizeof sizes);
  }
  std::memcpy(call.grid, sizes, sizeof call.grid);
  std::memcpy(call.block, sizes + 3, sizeof call.block);
  set_text(call.kernel, kernel != 0 ? kernel_name(kernel) : "");
}

Word intercept(std::string_view name, Word target, bool per_thread);

[[gnu::noinline]] int call_through(const Slot& slot, const Words& words) {
  const auto forward = [&] {
    return std::apply(reinterpret_cast<DriverFunction>(slot.target.load()), words);
  };
  if (slot.logged->layout == Layout::kLookUp) {
    constexpr Word kPerThreadFlag = 2;
    const auto* name = reinterpret_cast<const char*>(words[0]);
    auto* found = reinterpret_cast<Word*>(words[1]);
    const int result = forward();
    if (name != nullptr && found != nullptr && std::strcmp(name, wire::kDriverHookName) == 0) {
      *found = reinterpret_cast<Word>(&hook);
    } else if (result == 0 && *found != 0) {
      *found = intercept(name, *found, (words[3] & kPerThreadFlag) != 0);
    }
    return result;
  }
  if (slot.logged->layout == Layout::kTeardown) {
    if (const auto warn = hook.before_teardown.load()) warn();
    return forward();
  }
  if (slot.logged->layout == Layout::kBeginCapture) {
    const int result = forward();
    if (result == 0) ++open_captures;
    return result;
  }
  if (slot.logged->layout == Layout::kEndCapture) {  // It ends a capture also when it fails.
    if (open_captures-- <= 0) ++open_captures;
    return forward();
  }
  if (const auto observer = hook.observer.load())
    return observer({slot.logged->name, slot.asynchronous, slot.per_thread,
                     reinterpret_cast<DriverFunction>(slot.target.load()), words});
  wire::CallLog* log = *folder != 0 && slot.logged->layout != Layout::kUnlogged ? open_log() : nullptr;
  if (log == nullptr) return forward();
  const uint64_t number = ++std::atomic_ref(log->count);
  wire::LoggedCall& call = log->calls[(number - 1) % wire::kCallLogLength];
  const std::atomic_ref owner(call.number);
  owner = 0;
  describe(slot, words, call);
  owner.store(number, std::memory_order_release);
  const int result = forward();
  if (owner == number) call.result = result;
  return result;
}

template <size_t kSlot>
int stand_in(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k) {
  const Slot& slot = slots[kSlot];
  // Between a sample's windows this is all that a call pays.
  if (slot.launches && open_captures.load(std::memory_order_relaxed) <= 0) ++hook.launches;
  if (slot.waits) ++hook.waits_begun;
  const int result =
      slot.only_observed && hook.observer.load(std::memory_order_relaxed) == nullptr
          ? reinterpret_cast<DriverFunction>(slot.target.load())(a, b, c, d, e, f, g, h, i, j, k)
          : call_through(slot, {a, b, c, d, e, f, g, h, i, j, k});
  if (slot.waits) ++hook.waits_ended;
  return result;
}

constexpr auto kStandIns = []<size_t... kSlots>(std::index_sequence<kSlots...>) {
  return std::array<DriverFunction, kSlotCount>{stand_in<kSlots>...};
}
(std::make_index_sequence<kSlotCount>());

// The address that the program gets for a driver function, whose name may end like "Async_v2_ptsz".
Word intercept(std::string_view name, Word target, bool per_thread) {
  per_thread = per_thread || name.ends_with("_ptsz") || name.ends_with("_ptds");
  name.remove_suffix(name.size() - std::min(name.find('_'), name.size()));
  const bool asynchronous = name.ends_with("Async");
  if (asynchronous) name.remove_suffix(std::strlen("Async"));
  for (const Logged& logged : kLogged) {
    if (logged.name != name) continue;
    for (size_t i = 0; i < kSlotCount; ++i) {
      const auto replacement = reinterpret_cast<Word>(kStandIns[i]);
      if (slots[i].target == target || replacement == target) return replacement;
    }
    const size_t free_slot = slots_taken++;
    if (free_slot >= kSlotCount) break;
    slots[free_slot].logged = &logged;
    slots[free_slot].asynchronous = asynchronous;
    slots[free_slot].per_thread = per_thread;
    slots[free_slot].only_observed = *folder == 0 && !logged.always_handled();
    slots[free_slot].launches = logged.layout == Layout::kLaunch || logged.layout == Layout::kLaunchConfig ||
                                logged.kind == CallKind::kGraph;
    slots[free_slot].waits = logged.kind == CallKind::kWait || logged.kind == CallKind::kCopy;
    slots[free_slot].target = target;
    return reinterpret_cast<Word>(kStandIns[free_slot]);
  }
  return target;
}

}  // namespace
}  // namespace gpudiag::audit

using namespace gpudiag::audit;

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned version) {
  const char* named = getenv(gpudiag::wire::kCallLogVariable);
  if (named == nullptr && getenv(gpudiag::wire::kSpoolFolderVariable) == nullptr) return 0;
  if (named != nullptr) set_text(folder, named);
  return std::min<unsigned>(version, LAV_CURRENT);
}

unsigned la_objopen(link_map* object, Lmid_t space, uintptr_t* cookie) {
  const char* slash = std::strrchr(object->l_name, '/');
  const bool is_driver =
      space == LM_ID_BASE && slash != nullptr && std::string_view(slash).starts_with("/libcuda.so");
  *cookie = is_driver ? 1 : 0;
  if (is_driver) driver = object;
  return is_driver ? LA_FLG_BINDTO : LA_FLG_BINDFROM;
}

// Called for dlsym too. The driver's calls to itself stay as they are.
uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t* from, uintptr_t* to, unsigned*,
                       const char* name) {
  return *to == 1 && *from == 0 ? intercept(name, symbol->st_value, false) : symbol->st_value;
}
}
#pragma GCC visibility pop
