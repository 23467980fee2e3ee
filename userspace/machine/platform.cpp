#include "machine/platform.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace gpudiag {
namespace {

bool learn_setting(std::string_view message, Platform& platform) {
  if (const auto version = match_start(message, "Linux version %w")) {
    platform.kernel_release = version->text(0).substr(0, 100);
    platform.command_line.clear();
    platform.firmware_keeps_aspm = platform.decodes_above_4g = false;
  } else if (message.starts_with("Command line: ") || message.starts_with("Kernel command line: ")) {
    platform.command_line = message.substr(message.find(':') + 2, 4096);
  } else if (message.starts_with("ACPI FADT declares the system doesn't support PCIe ASPM") ||
             message.starts_with("PCIe ASPM is disabled")) {
    platform.firmware_keeps_aspm = true;
  } else if (const auto window = match_start(message, "pci_bus %w root bus resource [mem %x-%x")) {
    if (window->hex(1) > UINT32_MAX) platform.decodes_above_4g = true;
  } else {
    return false;
  }
  return true;
}

// The kernel takes - and _ in a parameter's name to be the same.
std::string parameter_name(std::string_view setting) {
  std::string name(setting.substr(0, setting.find('=')));
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

GPUDIAG_PER_LINE bool learn_platform(std::string_view message, Platform& platform) {
  if (learn_setting(message, platform)) return true;
  if (message.starts_with("DMI: ") || message.starts_with("Hardware name: ")) {
    learn_model(message, platform);
  } else if (message.starts_with("Machine model: ") || message.starts_with("OF: fdt: Machine model: ")) {
    platform.device_tree = true;
    learn_model(message, platform);
  } else if (message.starts_with("brcm-pcie ") || message.starts_with("rockchip-pcie ") ||
             message.starts_with("rk-pcie ") || message.starts_with("rockchip-dw-pcie ")) {
    platform.device_tree = true;
  } else if (message.starts_with("ACPI: button: Lid Switch") || message.starts_with("ACPI: Lid Switch")) {
    platform.laptop = true;
  } else {
    return false;
  }
  return true;
}

void learn_model(std::string_view model, Platform& platform) {
  if (contains(model, "Raspberry Pi")) platform.device_tree = platform.raspberry_pi = true;
  if (contains_any(model, {"Apple Inc.", "MacBook", "Macmini", "MacPro", "iMac"})) platform.mac = true;
  if (contains_any(model, {"MacBook", "Laptop", "Notebook", "ThinkPad", "IdeaPad", "Latitude", "EliteBook",
                           "ZBook", "Zephyrus", "ZenBook", "VivoBook"}))
    platform.laptop = true;
  if (contains_any(model, {"PowerEdge", "ProLiant", "ThinkSystem", "Supermicro SYS-", "Supermicro AS -",
                           "NVIDIA DGXA", "NVIDIA DGXH", "NVIDIA DGXB", "UCSC-"}))
    platform.server = true;
}

void learn_chassis(int type, Platform& platform) {
  const auto among = [&](std::initializer_list<int> types) { return std::ranges::count(types, type) > 0; };
  if (among({8, 9, 10, 14, 30, 31, 32})) platform.laptop = true;
  if (among({17, 23, 25, 28, 29})) platform.server = true;
}

bool has_kernel_parameter(const Platform& platform, std::string_view setting) {
  const auto values_of = [](std::string_view text) { return split(text.substr(text.find('=') + 1), ','); };
  std::vector<std::string_view> present;
  for (const std::string_view word : split(platform.command_line, ' ')) {
    if (parameter_name(word) != parameter_name(setting)) continue;
    for (const std::string_view value : values_of(word))
      present.push_back(value == "realloc=on" ? "realloc" : value);
  }
  return std::ranges::all_of(values_of(setting),
                             [&](std::string_view value) { return std::ranges::count(present, value) > 0; });
}

}  // namespace gpudiag
