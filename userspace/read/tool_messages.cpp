#include "read/tool_messages.h"

#include <algorithm>
#include <array>

#include "base/pattern.h"
#include "base/text.h"
#include "machine/kernel_messages.h"
#include "read/complaint_list.h"
#include "read/log_prefix.h"

namespace gpudiag {
namespace {

struct ToolForm {
  std::string_view words;
  ComplaintKind kind;
  std::string_view subject = {};
};

// In each table, the first that a line contains counts.
constexpr auto kModuleErrors = std::to_array<ToolForm>({
    {"Key was rejected", ComplaintKind::kKeyRejected},
    {"Required key not available", ComplaintKind::kKeyRejected},
    {"not found", ComplaintKind::kModuleMissing},
    {"Failed to find module", ComplaintKind::kModuleMissing},
    {"Exec format error", ComplaintKind::kWrongKernel},
    {"Invalid module format", ComplaintKind::kWrongKernel},
    {"Unknown symbol", ComplaintKind::kWrongKernel},
    {"No such device", ComplaintKind::kNoDeviceTaken},
});

constexpr auto kNvidiaForms = std::to_array<ToolForm>({
    {"NVIDIA-SMI has failed because it couldn", ComplaintKind::kDriverAbsent, "nvidia-smi"},
    {"Failed to initialize NVML: Driver Not Loaded", ComplaintKind::kDriverAbsent, "nvidia-smi"},
    {"Failed to initialize NVML: Unknown Error", ComplaintKind::kNoAccess, "nvidia-smi"},
    {"Failed to initialize NVML: GPU is lost", ComplaintKind::kUnreadable, "nvidia-smi"},
    {"NVIDIA kernel module missing. Falling back", ComplaintKind::kModuleMissing, "nvidia"},
    {"Unable to load the kernel module 'nvidia", ComplaintKind::kLoadFailed, "nvidia"},
    {"Failed to initialize the NVIDIA kernel module", ComplaintKind::kDriverAbsent, "The X server"},
    {"ERROR: NVIDIA driver is not loaded", ComplaintKind::kDriverAbsent, "nvidia-settings"},
    {"nvml error: driver not loaded", ComplaintKind::kDriverAbsent, "The container runtime"},
    {"nvml error: unknown error", ComplaintKind::kUnreadable, "The container runtime"},
    {"nvml error: gpu is lost", ComplaintKind::kUnreadable, "The container runtime"},
    {"nvml error: gpu requires reset", ComplaintKind::kResetNeeded, "The container runtime"},
    {"NV_WARN_NOTHING_TO_DO", ComplaintKind::kNoSwitch},
    {"from NVSwitch driver failed", ComplaintKind::kFabricFailed},
    {"match with driver version", ComplaintKind::kFabricVersion},
});

constexpr auto kAmdForms = std::to_array<ToolForm>({
    {"amdgpu not found in modules", ComplaintKind::kDriverAbsent, "AMD's SMI tool"},
    {"ROCk module is NOT", ComplaintKind::kDriverAbsent, "rocminfo"},
    {"Unable to open /dev/kfd", ComplaintKind::kNoAccess, "rocminfo"},
    {"No AMD GPUs specified", ComplaintKind::kNoGpuListed, "rocm-smi"},
});

constexpr auto kVfioForms = std::to_array<ToolForm>({
    {"is not viable", ComplaintKind::kGroupShared},
    {"no iommu_group found", ComplaintKind::kNoIommu},
    {"No IOMMU detected", ComplaintKind::kNoIommu},
    {"IOMMU not present", ComplaintKind::kNoIommu},
    {"support passthrough of host PCI devices", ComplaintKind::kNoIommu},
    {"Cannot allocate memory", ComplaintKind::kLockLimit},
    {"Cannot read device rom", ComplaintKind::kRomUnreadable},
    {"Unable to power on device, stuck in D", ComplaintKind::kNotBackFromReset},
    {"Unknown PCI header type", ComplaintKind::kNotBackFromReset},
    {") failed: Device or resource busy", ComplaintKind::kBarBusy},
    {". Performance may be slow", ComplaintKind::kBarBusy},
    {"Device or resource busy", ComplaintKind::kHostHoldsGpu},
    {"Could not open '/dev/vfio", ComplaintKind::kVfioFailed},
    {"failed to open /dev/vfio", ComplaintKind::kVfioFailed},
    {"failed to setup container", ComplaintKind::kVfioFailed},
    {"error getting device from group", ComplaintKind::kVfioFailed},
    {"DMA mapping failed, unable to continue", ComplaintKind::kVfioFailed},
    // QEMU puts the option that it could not act on before its error.
    {": -device vfio-pci", ComplaintKind::kVfioFailed},
    {R"(: -device {"driver":"vfio-pci")", ComplaintKind::kVfioFailed},
});

const ToolForm* find_tool_form(std::string_view text, const auto& forms) {
  const auto found =
      std::ranges::find_if(forms, [&](const ToolForm& form) { return contains(text, form.words); });
  return found != forms.end() ? &*found : nullptr;
}

// Distributions add a version or a flavour to the name. Modules that a GPU works without are left out.
std::optional<uint16_t> vendor_of_module(std::string_view module) {
  if (contains_any(module, {"peermem", "-fs", "_fs", "nvidiafb", "wmi", "vgpu"})) return std::nullopt;
  if (module.starts_with("nvidia")) return kVendorNvidia;
  return module == "amdkcl" || module == "amdttm" ? kVendorAmdGpu : gpu_vendor_of_driver(module);
}

bool is_about_module(const Complaint& complaint) { return complaint.kind <= ComplaintKind::kLoadFailed; }

bool is_about_fabric(const Complaint& complaint) {
  return complaint.kind >= ComplaintKind::kFabricVersion && complaint.kind <= ComplaintKind::kFabricNotReady;
}

void withdraw(History& history, const auto& is_meant) {
  for (Complaint& complaint : history.complaints) complaint.over = complaint.over || is_meant(complaint);
}

bool complain(History& history, const Line& line, ComplaintKind kind, std::optional<uint16_t> vendor_id,
              std::string_view subject = {}, std::string_view detail = {}) {
  add_complaint(history.complaints, {.kind = kind,
                                     .vendor_id = vendor_id,
                                     .subject = std::string(subject.substr(0, 60)),
                                     .detail = std::string(detail.substr(0, 100)),
                                     .evidence = line.evidence()});
  return true;
}

void withdraw_failed_build(History& history, std::string_view module, std::string_view kernel) {
  withdraw(history, [&](const Complaint& other) {
    return (other.kind == ComplaintKind::kBuildFailed || other.kind == ComplaintKind::kHeadersMissing) &&
           other.vendor_id == vendor_of_module(module) && other.detail == kernel;
  });
}

// A package's hook, or DKMS's summary, gives the module and the outcome on one line.
bool read_dkms_step(const Line& line, History& history) {
  const std::string_view text = line.text;
  if (!contains_any(text, {"DKMS module", "dkms ", "Autoinstall on"})) return false;
  std::string_view module;
  std::string_view kernel;
  bool failed = text.ends_with("FAILED!");
  if (const auto trigger = match_anywhere(text, "ing DKMS module '%*' for kernel-%*... ")) {  // Void
    module = trigger->text(0);
    kernel = trigger->text(1);
  } else if (const auto hook = match_anywhere(text, "ing DKMS module: %*... ")) {
    module = hook->text(0);
  } else if (const auto pacman = match_anywhere(text, "dkms install %*/%w -k %*' exited")) {
    module = pacman->text(0).substr(pacman->text(0).rfind(' ') + 1);
    kernel = pacman->text(2);
    failed = true;
  } else if (const auto summary = match_anywhere(text, "Autoinstall on %w failed for module(s) ")) {
    for (const std::string_view entry : split(summary->rest, ' ')) {
      if (const auto name = entry.substr(0, entry.find('(')); vendor_of_module(name)) module = name;
    }
    kernel = summary->text(0);
    failed = true;
  }
  // "nvidia-580.126.18"
  if (const size_t dash = module.rfind('-'); dash < module.size() && match_start(module.substr(dash), "-%d."))
    module = module.substr(0, dash);
  const auto vendor_id = vendor_of_module(module);
  if (!vendor_id || contains(text, "Removing")) return false;
  if (failed) return complain(history, line, ComplaintKind::kBuildFailed, vendor_id, module, kernel);
  if (text.ends_with("done.")) withdraw_failed_build(history, module, kernel);
  return true;
}

bool read_fabric_message(const Line& line, History& history) {
  const std::string_view text = line.text;
  // CUDA's error 802.
  if (contains_any(text,
                   {"system not yet initialized", "cudaErrorSystemNotReady", "CUDA_ERROR_SYSTEM_NOT_READY"}))
    return complain(history, line, ComplaintKind::kFabricNotReady, kVendorNvidia);
  if (contains(text, "Successfully configured all the available")) {
    withdraw(history, is_about_fabric);
    return true;
  }
  if (!contains_any(text, {"fabricmanager", "fabric manager", "Fabric Manager", "NVSwitch"})) return false;
  const bool failed = contains_any(
      text, {"Failed to start", "Failed with result", "service failed because", "failed! Exit code",
             "detected NVSwitch fatal error", "aborting Fabric Manager", "has an invalid value",
             "failed to configure", "initialization failed", "failed to train"});
  return failed && complain(history, line, ComplaintKind::kFabricFailed, kVendorNvidia);
}

bool read_vfio_message(const Line& line, History& history) {
  const std::string_view text = line.text;
  if (!contains_any(text, {"vfio", "VFIO", "qemu", "kvm: ", "PCI", "IOMMU"})) return false;
  const ToolForm* form = find_tool_form(text, kVfioForms);
  // Other things are busy or short of memory too.
  const bool general =
      form != nullptr && (form->kind == ComplaintKind::kLockLimit || contains(form->words, "busy"));
  if (form == nullptr || (general && !contains_any(text, {"vfio", "VFIO"}))) return false;
  // After these, QEMU carries on.
  if (contains(text, "p2p may not work") ||
      (form->kind == ComplaintKind::kVfioFailed &&
       contains_any(text, {"warning: ", "info: ", "Cannot reset device", "legacy mode"})))
    return true;
  Complaint complaint{.kind = form->kind, .evidence = line.evidence()};
  for (const std::string_view place :
       {"host=%a", "vfio %a", "(%a", "rom at %a", "mmap %a", "device '%a", "\"host\":\"%a"}) {
    const auto match = match_anywhere(text, place);
    if (match && !complaint.device && contains(match->text(0), ".")) {
      // An access is named as "ADDRESS:region0".
      const std::string_view address = match->text(0);
      complaint.device = parse_pci_address(address.substr(0, address.find('.') + 2));
    }
  }
  add_complaint(history.complaints, std::move(complaint));
  return true;
}

}  // namespace

bool ToolMessageReader::read(const Line& line, History& history) {
  const std::string_view text = line.text;
  if (text.size() > 1000) return false;
  if (read_system_fact(line, history) || read_module_error(line, history) ||
      read_dkms_status(line, history) || read_dkms_step(line, history) || read_dkms_build(line, history))
    return true;
  // In a system log, this is one sandboxed program's trouble.
  if (text.substr(text.starts_with('_') ? 1 : 0).starts_with("amdgpu_device_initialize: ") &&
      contains(text, " failed ("))
    return complain(history, line, ComplaintKind::kNoAccess, kVendorAmdGpu, "libdrm");
  // A bug report's summary puts a heading before it.
  if (text == "No devices were found" || text.ends_with("| Failed: No devices were found"))
    return complain(history, line, ComplaintKind::kNoGpuListed, kVendorNvidia, "nvidia-smi");
  if (const ToolForm* form =
          contains_any(text, {"NV", "nvidia"}) ? find_tool_form(text, kNvidiaForms) : nullptr)
    return complain(history, line, form->kind, kVendorNvidia, form->subject);
  if (const ToolForm* form = find_tool_form(text, kAmdForms))
    return complain(history, line, form->kind, kVendorAmdGpu, form->subject);
  return read_fabric_message(line, history) || read_vfio_message(line, history);
}

void ToolMessageReader::note_command(std::string_view command) { after_uname_ = command == "uname -r"; }

bool ToolMessageReader::read_system_fact(const Line& line, History& history) {
  const std::string_view text = line.text;
  Platform& platform = history.platform;
  if (std::exchange(after_uname_, false) && match_start(text, "%d.%d") && !contains(text, " ")) {
    platform.kernel_release = text;
  } else if (const auto all = match_anywhere(text.substr(0, 200), "Linux %w %w #");
             all && (text.starts_with("Linux ") || text.starts_with("uname: "))) {
    platform.kernel_release = all->text(1);
  } else if (text.starts_with("BOOT_IMAGE=")) {
    platform.command_line = text;
  } else if (text == "SecureBoot enabled") {
    platform.secure_boot = line.evidence();
  } else if (text == "SecureBoot disabled" || text == "SecureBoot validation is disabled in shim") {
    platform.secure_boot.reset();
  }
  // Alone, none of these is anything to judge.
  return false;
}

bool ToolMessageReader::read_module_error(const Line& line, History& history) {
  const std::string_view text = line.text;
  if (!contains_any(text, {"odule", "could not insert"})) return false;
  if (const auto inserted = match_anywhere(text, "Inserted module '%*'")) {
    const auto vendor_id = vendor_of_module(inserted->text(0));
    withdraw(history, [&](const Complaint& other) {
      return is_about_module(other) && other.subject == inserted->text(0);
    });
    return vendor_id.has_value();
  }
  // A module that is aliased to "off" has no name in the message.
  if (contains(text, "could not insert 'off'"))
    return complain(history, line, ComplaintKind::kBlacklisted, {});
  for (const std::string_view form :
       {"could not insert '%*'", "could not insert module %*.ko", "FATAL: Module %w not found",
        "ERROR: Module %w not found", "Failed to insert module '%*'", "Failed to find module '%*'"}) {
    const auto match = match_anywhere(text, form);
    if (!match) continue;
    const std::string_view module = match->text(0).substr(match->text(0).rfind('/') + 1);
    const auto vendor_id = vendor_of_module(module);
    // `modprobe -r` of a module that is not there says the same, without a directory.
    if (!vendor_id || text.ends_with("File exists") ||
        (form.starts_with("FATAL") && !contains(text, "directory")))
      return false;
    const ToolForm* error = find_tool_form(text, kModuleErrors);
    return complain(history, line, error != nullptr ? error->kind : ComplaintKind::kLoadFailed, vendor_id,
                    module);
  }
  return false;
}

// "nvidia/560.35.03, 6.8.0-49-generic, x86_64: installed". Before DKMS 2.8.8 a comma followed the name.
bool ToolMessageReader::read_dkms_status(const Line& line, History& history) {
  const std::string_view text = line.text;
  const std::string_view word = text.substr(0, text.substr(0, 40).find(' ')).substr(0, 40);
  const std::string_view module = word.substr(0, word.find_first_of("/,"));
  if (module.size() == word.size() || !vendor_of_module(module)) return false;
  const size_t colon = text.find(": ");
  const std::string_view state = colon != std::string_view::npos ? text.substr(colon + 2) : "";
  const bool installed = state.starts_with("installed");
  if (!installed && !state.starts_with("built") && !state.starts_with("added") &&
      !state.starts_with("broken"))
    return false;
  const std::vector<std::string_view> parts = split(text.substr(0, colon), ',');
  const std::string_view kernel = parts.size() >= 3 ? trim(parts[parts.size() - 2]) : "";
  if (installed) withdraw_failed_build(history, module, kernel);
  if (dkms_entries_.size() < kMaxRecords)
    dkms_entries_.push_back({std::string(module), std::string(kernel), installed, line.evidence()});
  return true;
}

bool ToolMessageReader::read_dkms_build(const Line& line, History& history) {
  const std::string_view text = line.text;
  if (!contains_any(text, {"kernel", "dkms", "DKMS", "Autoinstall"})) return false;
  const auto report = [&] {
    if (const auto vendor_id = vendor_of_module(module_in_build_); vendor_id && unnamed_failure_) {
      unnamed_failure_->vendor_id = vendor_id;
      unnamed_failure_->subject = module_in_build_;
      add_complaint(history.complaints, *unnamed_failure_);
      unnamed_failure_.reset();
      return true;
    }
    return false;
  };
  if (const auto failed = match_anywhere(text, "Bad return status for module build on kernel: %w")) {
    unnamed_failure_ = {.kind = ComplaintKind::kBuildFailed,
                        .detail = std::string(failed->text(0)),
                        .evidence = line.evidence()};
    return false;
  }
  auto headers = match_anywhere(text, "Your kernel headers for kernel %w cannot be found");
  if (!headers) headers = match_anywhere(text, "Module build for kernel %w was skipped");
  if (headers) {
    unnamed_failure_ = {.kind = ComplaintKind::kHeadersMissing,
                        .detail = std::string(headers->text(0)),
                        .evidence = line.evidence()};
    return report();
  }
  if (text.ends_with("Could not locate dkms.conf file."))
    unnamed_failure_ = {.kind = ComplaintKind::kBuildFailed, .evidence = line.evidence()};
  if (!contains_any(text, {"dkms", "DKMS", "Autoinstall"})) return false;
  for (const std::string_view form :
       {"/var/lib/dkms/%*/", "Loading new %*/", "Loading new %w DKMS", "Autoinstall of module %*/",
        "dkms %w -m %w", "dkms install --no-depmod %*/"}) {
    const auto named = match_anywhere(text, form);
    if (!named) continue;
    module_in_build_ = named->text(form.starts_with("dkms %w") ? 1 : 0).substr(0, 60);
    // A failure is of the module that the next few lines name, unless they start another build.
    const bool reported = !form.starts_with("Loading") && !form.starts_with("Auto") && unnamed_failure_ &&
                          line.number - unnamed_failure_->evidence.line <= 3 && report();
    unnamed_failure_.reset();
    if (reported) return true;
    break;
  }
  // "amdgpu-6.8.5"
  if (module_in_build_.starts_with("amdgpu-")) module_in_build_ = "amdgpu";
  return false;
}

void ToolMessageReader::start_boot(std::string_view source, History& history) {
  withdraw(history, [&](const Complaint& complaint) {
    return complaint.evidence.source == source && find_wall_time_ns(complaint.evidence.text.substr(0, 40));
  });
}

void ToolMessageReader::end_file() {
  unnamed_failure_.reset();
  module_in_build_.clear();
  after_uname_ = false;
}

// A module that DKMS knows is missing if no version of it is installed for the kernel that runs.
void ToolMessageReader::finish(History& history) {
  const std::string& running = history.platform.kernel_release;
  for (const uint16_t vendor_id : {kVendorNvidia, kVendorAmdGpu}) {
    const DkmsEntry* last = nullptr;
    bool installed = false;
    for (const DkmsEntry& entry : dkms_entries_) {
      if (vendor_of_module(entry.module) != vendor_id) continue;
      last = &entry;
      installed = installed || (entry.installed && (running.empty() || entry.kernel == running));
    }
    if (last == nullptr || installed) continue;
    add_complaint(history.complaints, {.kind = ComplaintKind::kModuleMissing,
                                       .vendor_id = vendor_id,
                                       .subject = last->module,
                                       .detail = running,
                                       .evidence = last->evidence});
  }
}

}  // namespace gpudiag
