#include "read/nvidia_smi_xml.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace gpudiag {
namespace {

// An element that is not listed keeps its name.
std::string_view name_in_text(std::string_view element) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"product_name", "Product Name"},
      {"virtualization_mode", "Virtualization Mode"},
      {"gpu_recovery_action", "GPU Recovery Action"},
      {"reset_required", "Reset Required"},
      {"max_link_gen", "Max"},
      {"current_link_gen", "Current"},
      {"max_device_link_gen", "Device Max"},
      {"max_host_link_gen", "Host Max"},
      {"max_link_width", "Max"},
      {"current_link_width", "Current"},
      {"replay_counter", "Replays Since Reset"},
      {"performance_state", "Performance State"},
      {"gpu_idle", "Idle"},
      {"hw_slowdown", "HW Slowdown"},
      {"hw_thermal_slowdown", "HW Thermal Slowdown"},
      {"hw_power_brake_slowdown", "HW Power Brake Slowdown"},
      {"sw_thermal_slowdown", "SW Thermal Slowdown"},
      {"gpu_util", "GPU"},
      {"gpu_temp", "GPU Current Temp"},
      {"fb_memory_usage", "FB Memory Usage"},
      {"bar1_memory_usage", "BAR1 Memory Usage"},
      {"total", "Total"},
      {"volatile", "Volatile"},
      {"aggregate", "Aggregate"},
      {"single_bit", "Single Bit"},
      {"double_bit", "Double Bit"},
      {"sram_uncorrectable", "SRAM Uncorrectable"},
      {"sram_uncorrectable_parity", "SRAM Uncorrectable Parity"},
      {"sram_uncorrectable_secded", "SRAM Uncorrectable SEC-DED"},
      {"dram_uncorrectable", "DRAM Uncorrectable"},
      {"pending_retirement", "Pending"},
      {"pending_blacklist", "Pending"},
      {"remapped_row_pending", "Pending"},
      {"channel_repair_pending", "Pending"},
      {"tpc_repair_pending", "Pending"},
      {"remapped_row_failure", "Remapping Failure Occurred"},
      {"fabric", "Fabric"},
      {"state", "State"},
      {"status", "Status"},
  };
  for (const std::string_view group : {"clocks_event_reason_", "clocks_throttle_reason_"}) {
    if (element.starts_with(group)) element.remove_prefix(group.size());
  }
  const auto* known = std::ranges::find_if(kNames, [&](const auto& names) { return names.first == element; });
  return known != std::end(kNames) ? known->second : element;
}

}  // namespace

bool NvidiaXmlTranslator::translate(std::string_view text,
                                    const std::function<void(std::string_view)>& on_line) {
  if (!text.starts_with('<')) return false;
  if (!in_log_ && !contains_any(text, {"<nvidia_smi_log>", "<gpu id=\""})) return false;
  in_log_ = true;
  for (const std::string_view part : split(text.substr(1), '<')) {
    const size_t end = part.find('>');
    if (end == std::string_view::npos) continue;
    const std::string_view tag = part.substr(0, end);
    const std::string_view value = trim(part.substr(end + 1));
    if (tag == "/nvidia_smi_log") in_log_ = false;
    if (tag == "mig_devices" || tag == "/mig_devices") in_mig_devices_ = tag == "mig_devices";
    if (const auto gpu = match_start(tag, "gpu id=\"%a")) {
      in_mig_devices_ = false;
      on_line(fmt::format("GPU {}", gpu->text(0)));
    } else if (!in_mig_devices_ && !tag.starts_with('/')) {
      value.empty() ? on_line(name_in_text(tag)) : on_line(fmt::format("{} : {}", name_in_text(tag), value));
    }
  }
  return true;
}

}  // namespace gpudiag
