// What GPU drivers say.
#include <array>

#include "base/text.h"
#include "machine/kernel_message_forms.h"
#include "machine/kernel_messages.h"

namespace gpudiag {
namespace {

using Kind = EventKind;

// Drivers put function names and other tags in front of their messages, so these forms match anywhere.
bool classify_by_phrase(std::string_view text, std::span<const MessageForm> forms, Event& event) {
  for (const MessageForm& form : forms) {
    const auto match = match_anywhere(text, form.pattern);
    if (!match) continue;
    event.kind = form.kind;
    event.code = form.code;
    if (const auto address = parse_pci_address(match->text(0))) {
      event.device = address;
    } else if (is_among(form.kind, {Kind::kRingTimeout, Kind::kProgramNamed, Kind::kFirmwareMissing,
                                    Kind::kFirmwareFailed})) {
      event.detail = match->text(0);
    }
    return true;
  }
  return false;
}

// nvidia-drm's "[GPU ID 0x00000100]".
std::optional<Match> take_gpu_id(std::string_view text, Event& event) {
  auto id = match_anywhere(text, "[GPU ID %x] ");
  if (!id) return std::nullopt;
  event.driver = "nvidia";
  event.device = pci_address_of_requester(static_cast<uint32_t>(id->hex(0) >> 16), id->hex(0) & 0xff00);
  return id;
}

// amdgpu counts the errors of each block, also when there are none. Its memory controller is "umc".
bool classify_error_count(std::string_view text, Event& event) {
  const size_t words = text.find("correctable hardware errors");
  if (words == std::string_view::npos) return false;
  const std::string_view head = text.substr(0, words);
  const bool none = head.starts_with("0 ") || contains_any(head, {" 0 un", " 0 new un"});
  if (none || !head.ends_with("un")) {
    event.kind = Kind::kDriverNoise;
    return true;
  }
  event.kind = Kind::kMemoryError;
  return contains_any(text.substr(words), {"umc", "UMC"});
}

// The drivers work without these: video decoding, display power saving, content protection, other chips'
// files.
bool is_optional_firmware(std::string_view file) {
  return contains_any(file, {"_dmc", "huc", "gsc", "nouveau/nv", "_cap.bin", "gpu_info", "_mes_2"});
}

}  // namespace

GPUDIAG_PER_LINE bool classify_nvidia_message(std::string_view text, Event& event) {
  static constexpr auto kForms = std::to_array<MessageForm>({
      {"fallen off the bus", Kind::kGpuLost},
      {"NV_ERR_GPU_IS_LOST", Kind::kGpuUnanswering},
      {"RmInitAdapter failed", Kind::kInitFailed},
      {"rm_init_adapter%*failed", Kind::kInitFailed},
      {"unexpected WPR2 already up", Kind::kInitFailed},
      {"necessary power cables", Kind::kPowerCable},
      {"copy vbios to system memory", Kind::kNoVbios},
      {"copy VBIOS to system memory", Kind::kNoVbios},
      {"request_mem_region failed", Kind::kBarInUse},
      {"No firmware image found", Kind::kFirmwareFailed},
      {"PreserveVideoMemoryAllocations module parameter is set", Kind::kSuspendFailed},
      {"* GSP Timeout *", Kind::kFirmwareFailed, 1},
      {"Timeout waiting for RPC from GSP", Kind::kFirmwareFailed, 1},
      {"GSP RM heartbeat timed out", Kind::kFirmwareFailed, 1},
      {"GSP-CrashCat Report", Kind::kFirmwareFailed, 1},
      {"GPU is probably locked", Kind::kRingTimeout},
      {"API mismatch", Kind::kDriverMismatch},
      {"requires use of the NVIDIA open kernel modules", Kind::kDriverMismatch},
      {"is not supported by open", Kind::kDriverMismatch},
      {"system is not supported by the", Kind::kDriverMismatch},
      {"supported through the NVIDIA %w Legacy", Kind::kDriverMismatch},
      {"ignoring the legacy GPU %a", Kind::kDriverMismatch},
      {"probe routine was not called for", Kind::kDriverNotBound},
      {"Attempting to remove device %a", Kind::kRemoveBusy},
      {"Attempting to remove minor device", Kind::kRemoveBusy},
      {"BAR%d is 0M @ 0x0", Kind::kBarInvalid},
      {"No address space to allocate resized BAR", Kind::kBarSmall},
      {"loading NVIDIA", Kind::kDriverLoaded},
  });
  event.driver = "nvidia";
  auto xid = match_start(text, "Xid (PCI:%a%*): %d");
  if (!xid) xid = match_start(text, "Xid (%a%*): %d");
  if (xid) {
    event.kind = Kind::kXid;
    event.device = parse_pci_address(xid->text(0));
    event.code = xid->number(2);
    event.detail = trim(xid->rest.substr(xid->rest.starts_with(',') ? 1 : 0));
    if (const auto earlier = match_anywhere(xid->rest, "previous Xid %d"))
      event.value = static_cast<uint64_t>(earlier->number(0));
    return true;
  }
  for (const std::string_view form : {"GPU %a", "GPU at %a", "PCI:%a"}) {
    const auto match = event.device ? std::nullopt : match_anywhere(text, form);
    if (match) event.device = parse_pci_address(match->text(0));
  }
  // The driver prints this address before it knows the real one.
  if (event.device == PciAddress{}) event.device.reset();
  if (const auto bound = match_anywhere(text, "is already bound to %w")) {
    event.kind = Kind::kDriverNotBound;
    event.detail = bound->text(0).substr(0, bound->text(0).find('.'));
    return true;
  }
  return classify_by_phrase(text, kForms, event);
}

bool classify_module_message(std::string_view text, Event& event) {
  static constexpr auto kForms = std::to_array<MessageForm>({
      {"Version mismatch", Kind::kDriverMismatch},
      {": Unknown symbol ", Kind::kModuleRefused},
      {"disagrees about version of symbol", Kind::kModuleRefused},
      {": version magic ", Kind::kModuleRefused},
  });
  if (const auto xid = match_anywhere(text, "SXid (PCI:%a): %d")) {
    // The address is a switch's, which is no GPU.
    event.kind = Kind::kSwitchXid;
    event.code = xid->number(1);
    event.value = xid->rest.starts_with(", Fatal") ? 1 : 0;
    event.detail = xid->text(0);
    return true;
  }
  return classify_by_phrase(text, kForms, event);
}

bool classify_drm_message(std::string_view text, Event& event) {
  static constexpr auto kForms = std::to_array<MessageForm>({
      {"device lost from bus", Kind::kGpuLost},
      {"SMU: response:0xFFFFFFFF", Kind::kGpuUnanswering},
      {"SMN_C2PMSG_66:0xFFFFFFFF", Kind::kGpuUnanswering},
      {"unknown chipset (ffffffff)", Kind::kGpuUnanswering},
      {"forcewake register returns 0xFFFFFFFF", Kind::kGpuUnanswering},
      {"from D0 to D3hot, device inaccessible", Kind::kGpuUnanswering},
      {"GPU is missing power", Kind::kPowerCable},
      {"Fatal error during GPU init", Kind::kInitFailed},
      {"Failed to initialize GPU, declaring it wedged", Kind::kInitFailed, 1},
      {"Device initialization failed", Kind::kInitFailed},
      {"Unable to locate a BIOS ROM", Kind::kNoVbios},
      {"bios: unable to locate usable image", Kind::kNoVbios},
      {"Direct firmware load for %w failed", Kind::kFirmwareMissing},
      {"firmware: failed to load %w", Kind::kFirmwareMissing},
      {"Failed to load firmware \"%*\"", Kind::kFirmwareFailed},
      {": failed to load firmware", Kind::kFirmwareMissing},
      {"GuC firmware %*: fetch failed", Kind::kFirmwareFailed},
      {"GuC: Failed to fetch firmware %w", Kind::kFirmwareFailed},
      {"GuC initialization failed", Kind::kFirmwareFailed},
      {"load failed: status", Kind::kFirmwareFailed},
      {"GuC init failed", Kind::kFirmwareFailed},
      {"firmware signature verification failed", Kind::kFirmwareFailed},
      {"PSP firmware loading failed", Kind::kFirmwareFailed},
      {"Failed to load psp firmware", Kind::kFirmwareFailed},
      {"PSP load sos failed", Kind::kFirmwareFailed},
      {"PSP load sysdrv failed", Kind::kFirmwareFailed},
      {"GPU over temperature range", Kind::kOverheated},
      {"Critical Temperature Fault", Kind::kOverheated},
      {"shutdown due to GPU %w CTF", Kind::kOverheated},
      {"hit the 'critical' threshold", Kind::kOverheated},
      {"hit the 'shutdown' threshold", Kind::kOverheated},
      {"RAS poison consumption", Kind::kMemoryError},
      {"Uncorrectable error detected in UMC", Kind::kMemoryError},
      {"hbm %w test failed", Kind::kMemoryError},
      {"memory training failed", Kind::kMemoryError},
      {"RAS records:%d exceed threshold", Kind::kMemoryError},
      {"Saved bad pages %d reaches threshold", Kind::kMemoryError},
      {"page fault (src_id", Kind::kPageFault},
      {"VMC page fault", Kind::kPageFault},
      {"GPU fault detected", Kind::kPageFault},
      {"PROTECTION_FAULT_STATUS", Kind::kPageFault, 1},
      {"VM fault (0x", Kind::kPageFault, 2},
      {"Fault response: Unsuccessful", Kind::kPageFault},
      {"emory CAT error", Kind::kPageFault, 1},
      {"memory cat error", Kind::kPageFault, 1},
      {"fifo: fault %x [", Kind::kPageFault},
      {": read fault at", Kind::kPageFault},
      {": write fault at", Kind::kPageFault},
      {"fb: trapped %w at", Kind::kPageFault},
      {"mmu fault queued", Kind::kPageFault},
      {"resume of IP block <%*> failed", Kind::kResumeFailed},
      {"amdgpu_device_ip_resume failed", Kind::kResumeFailed},
      {"Runtime resume failed", Kind::kResumeFailed},
      {"suspend of IP block <%*> failed", Kind::kSuspendFailed},
      {"Runtime suspend failed", Kind::kSuspendFailed},
      {"probe with driver %w failed", Kind::kInitFailed},
      {"ring %w timeout", Kind::kRingTimeout},
      // Intel's drivers reset the engine before they report the hang.
      {"GPU HANG: ecode", Kind::kRingTimeout, 1},
      {"Engine reset: engine_class=%*,", Kind::kRingTimeout, 1},
      {"Timedout job", Kind::kRingTimeout, 2},
      {"ring %w stalled for more than", Kind::kRingTimeout},
      {"GPU lockup", Kind::kRingTimeout, 2},
      {"CTXSW_TIMEOUT", Kind::kRingTimeout},
      {"job timeout, channel", Kind::kRingTimeout},
      {"errored - disabling channel", Kind::kRingTimeout, 1},
      {": channel %d killed", Kind::kRingTimeout, 1},
      {"MES failed to respond", Kind::kRingTimeout, 2},
      {"might be in %*unrecoverable state", Kind::kRingTimeout, 2},
      {"GPU reset failed", Kind::kResetFailed},
      {"ASIC reset failed", Kind::kResetFailed},
      {": reset failed (", Kind::kResetFailed},
      {"GPU reset(%d) failed", Kind::kResetFailed},
      {"GPU Recovery Failed", Kind::kResetFailed},
      {"GPU reset end with ret = -", Kind::kResetFailed},
      {"declared device %* as wedged", Kind::kResetFailed},
      {"Failed to reset chip", Kind::kResetFailed},
      {"GPU reset(%d) succeeded", Kind::kResetSucceeded},
      {"Ring %w reset succeeded", Kind::kResetSucceeded},
      {"Resetting %w for ", Kind::kResetSucceeded, 1},
      {"GPU reset succeeded", Kind::kResetSucceeded},
      {"recovered through reset", Kind::kResetSucceeded},
      {": reset done", Kind::kResetSucceeded},
      {"Process information: process %* pid", Kind::kProgramNamed},
      {"for process %* pid", Kind::kProgramNamed},
      {"in process %* pid", Kind::kProgramNamed},
      {"Process %* pid %d thread", Kind::kProgramNamed},
      {"Failed to resize BAR", Kind::kBarSmall},
      {"Small BAR device", Kind::kBarSmall},
      {"Using a reduced BAR size", Kind::kBarSmall},
      {"Not enough PCI address space for a large BAR", Kind::kBarSmall},
      {"BAR%d resized to", Kind::kBarResized},
      {"finishing device", Kind::kDeviceRemoved},
  });
  if (const auto ready = match_anywhere(text, "Initialized %w%* for %a")) {
    event.kind = Kind::kDriverReady;
    event.driver = ready->text(0);
    event.device = parse_pci_address(ready->text(2));
    return event.device && gpu_vendor_of_driver(event.driver);
  }
  if (const auto skipped = match_anywhere(text, "skipped device %x:%x, PCI rejects atomics")) {
    event.kind = Kind::kNoAtomics;
    event.driver = "amdgpu";
    event.value = skipped->hex(0) << 16 | skipped->hex(1);
    return true;
  }
  if (const auto id = take_gpu_id(text, event);
      id && (id->rest.starts_with("Unloading driver") || id->rest.starts_with("Removing device"))) {
    event.kind = Kind::kDeviceRemoved;
    return true;
  }
  if (event.driver.empty() && contains(text, "amdgpu")) event.driver = "amdgpu";
  if (event.device && !gpu_vendor_of_driver(event.driver)) return false;
  if (!classify_by_phrase(text, kForms, event)) return classify_error_count(text, event);
  if (event.kind == Kind::kFirmwareMissing && is_optional_firmware(event.detail))
    event.kind = Kind::kDriverNoise;
  if (event.kind == Kind::kRingTimeout && contains(text, "soft recovered")) event.code = 1;
  return true;
}

}  // namespace gpudiag
