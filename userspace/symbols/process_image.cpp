#include "symbols/process_image.h"

#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstring>

#include "base/file.h"
#include "base/text.h"

namespace gpudiag {
namespace {

constexpr Dwfl_Callbacks kLoadedFiles = {.find_elf = dwfl_linux_proc_find_elf,
                                         .find_debuginfo = dwfl_build_id_find_debuginfo};
constexpr size_t kMostNativeFrames = 128;
// DWARF's numbers on x86-64.
constexpr int kFramePointer = 6, kStackPointer = 7;

std::string path_of_module(Dwfl_Module* module) {
  const char* path = dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  return path != nullptr ? path : "";
}

std::vector<Dwfl_Module*> modules_of(Dwfl* session) {
  std::vector<Dwfl_Module*> modules;
  const auto list = [](Dwfl_Module* module, void**, const char*, Dwarf_Addr, void* all) -> int {
    static_cast<std::vector<Dwfl_Module*>*>(all)->push_back(module);
    return DWARF_CB_OK;
  };
  dwfl_getmodules(session, list, &modules, 0);
  return modules;
}

std::optional<uint64_t> stack_word(const ThreadSnapshot& snapshot, uint64_t address) {
  uint64_t word = 0;
  const uint64_t offset = address - snapshot.stack_pointer;
  if (offset >= snapshot.stack.size() || snapshot.stack.size() - offset < sizeof word) return std::nullopt;
  std::memcpy(&word, &snapshot.stack[offset], sizeof word);
  return word;
}

}  // namespace

ProcessImage::ProcessImage(pid_t pid) : pid_(pid), session_(dwfl_begin(&kLoadedFiles), dwfl_end) {
  refresh();
}

void ProcessImage::refresh() {
  dwfl_report_begin(session_.get());
  dwfl_linux_proc_report(session_.get(), pid_);
  dwfl_report_end(session_.get(), nullptr, nullptr);
}

std::map<std::string, uint64_t> ProcessImage::symbols(std::string_view library, std::string_view part) const {
  std::vector<Dwfl_Module*> modules = modules_of(session_.get());
  std::map<std::string, uint64_t> found;
  // The program comes first, since its copy of a library's variable is the one in use.
  const std::string program = fmt::format("/proc/{}/exe", pid_);
  const auto libraries = std::stable_partition(modules.begin(), modules.end(), [&](Dwfl_Module* module) {
    return same_file(path_of_module(module), program);
  });
  for (auto module = modules.begin(); module != modules.end(); ++module) {
    if (module >= libraries && !file_name_of(path_of_module(*module)).starts_with(library)) continue;
    for (int i = 0, count = dwfl_module_getsymtab(*module); i < count; ++i) {
      GElf_Sym symbol{};
      GElf_Addr address = 0;
      const char* name = dwfl_module_getsym_info(*module, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (name != nullptr && symbol.st_shndx != SHN_UNDEF && contains(name, part))
        found.emplace(name, address);
    }
  }
  return found;
}

std::optional<uint64_t> ProcessImage::find_code(std::string_view library, std::string_view code) const {
  for (Dwfl_Module* module : modules_of(session_.get())) {
    if (!file_name_of(path_of_module(module)).starts_with(library)) continue;
    Dwarf_Addr bias = 0;
    Elf* elf = dwfl_module_getelf(module, &bias);
    size_t size = 0;
    const char* file = elf != nullptr ? elf_rawfile(elf, &size) : nullptr;
    GElf_Phdr segment{};
    for (int i = 0; file != nullptr && gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 || segment.p_offset > size) continue;
      const size_t found = std::string_view(file, size).substr(segment.p_offset, segment.p_filesz).find(code);
      if (found != std::string_view::npos) return bias + segment.p_vaddr + found;
    }
  }
  return std::nullopt;
}

ProcessImage::Location ProcessImage::locate(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(session_.get(), address);
  Dwarf_Addr bias = 0;
  if (module == nullptr || dwfl_module_getelf(module, &bias) == nullptr) return {};
  return {path_of_module(module), address - bias};
}

std::vector<uint64_t> ProcessImage::walk(const ThreadSnapshot& snapshot,
                                         std::optional<uint64_t> frame_pointer) {
  static constexpr Dwfl_Thread_Callbacks kFromSnapshot = {
      .next_thread = [](Dwfl*, void*, void**) -> pid_t { return 0; },
      .get_thread =
          [](Dwfl*, pid_t, void* image, void** thread) {
            *thread = image;
            return true;
          },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* result, void* image) {
            const std::optional<uint64_t> word =
                stack_word(*static_cast<ProcessImage*>(image)->snapshot_, address);
            *result = word.value_or(0);
            return word.has_value();
          },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* self) {
            const auto* image = static_cast<ProcessImage*>(self);
            dwfl_thread_state_register_pc(thread, image->snapshot_->instruction);
            if (image->frame_pointer_)
              dwfl_thread_state_registers(thread, kFramePointer, 1, &*image->frame_pointer_);
            return dwfl_thread_state_registers(thread, kStackPointer, 1, &image->snapshot_->stack_pointer);
          }};
  snapshot_ = &snapshot;
  frame_pointer_ = frame_pointer;
  attached_ = attached_ || dwfl_attach_state(session_.get(), nullptr, pid_, &kFromSnapshot, this);
  std::vector<uint64_t> addresses;
  const auto add = [](Dwfl_Frame* frame, void* all) -> int {
    auto& found = *static_cast<std::vector<uint64_t>*>(all);
    Dwarf_Addr address = 0;
    bool interrupted = false;
    if (!dwfl_frame_pc(frame, &address, &interrupted)) return DWARF_CB_ABORT;
    // A return address is that of the instruction after the call.
    found.push_back(interrupted ? address : address - 1);
    return found.size() < kMostNativeFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  if (attached_) dwfl_getthread_frames(session_.get(), pid_, add, &addresses);
  return addresses;
}

// A thread's first function says that it has no return address.
bool ProcessImage::is_outermost(uint64_t address) const {
  Dwarf_Addr bias = 0;
  Dwarf_CFI* rules = dwfl_module_eh_cfi(dwfl_addrmodule(session_.get(), address), &bias);
  Dwarf_Frame* found = nullptr;
  if (rules == nullptr || dwarf_cfi_addrframe(rules, address - bias, &found) != 0) return false;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, free);
  Dwarf_Op space[3];
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  const int return_address = dwarf_frame_info(found, nullptr, nullptr, nullptr);
  return dwarf_frame_register(found, return_address, space, &steps, &count) == 0 && count == 0 &&
         steps != nullptr;
}

std::string_view ProcessImage::code_at(uint64_t address, size_t size) const {
  Dwfl_Module* module = dwfl_addrmodule(session_.get(), address);
  Dwarf_Addr bias = 0;
  Elf_Scn* section = module != nullptr ? dwfl_module_address_section(module, &address, &bias) : nullptr;
  const Elf_Data* data = section != nullptr ? elf_getdata(section, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr || address + size > data->d_size) return {};
  return {static_cast<const char*>(data->d_buf) + address, size};
}

// False if the instruction before `return_address` directly calls a function that cannot be the one at
// `callee`.
bool ProcessImage::may_call(uint64_t return_address, uint64_t callee) const {
  constexpr uint64_t kLongestFunction = 64 << 10;
  const std::string_view call = code_at(return_address - 5, 5);
  if (!call.starts_with('\xe8')) return !call.empty();
  int32_t distance = 0;
  std::memcpy(&distance, &call[1], sizeof distance);
  const uint64_t target = return_address + distance;
  const bool jumps_to_library = contains(code_at(target, 7), "\xff\x25");
  return jumps_to_library || callee - target < kLongestFunction;
}

std::vector<uint64_t> ProcessImage::unwind([[maybe_unused]] const ThreadSnapshot& snapshot) {
#ifdef __x86_64__
  std::vector<uint64_t> sure = walk(snapshot, snapshot.frame_pointer);
  if (snapshot.frame_pointer || sure.empty() || is_outermost(sure.back())) return sure;
  // The kernel does not show a sleeping thread's frame pointer. It points just below a return address, and
  // the right one leads all the way to the thread's first function.
  constexpr uint64_t kLargestFrameBytes = 8 << 10;
  int tries = 16;
  for (uint64_t offset = 0; offset < kLargestFrameBytes && tries > 0; offset += 8) {
    const uint64_t guess = snapshot.stack_pointer + offset;
    const uint64_t return_address = stack_word(snapshot, guess + 8).value_or(0);
    if (guess % 16 != 0 || return_address == 0 || !may_call(return_address, sure.back())) continue;
    --tries;
    std::vector<uint64_t> all = walk(snapshot, guess);
    if (all.size() > sure.size() && is_outermost(all.back())) return all;
  }
  return sure;
#else
  return {};
#endif
}

}  // namespace gpudiag
