#include "read/log_devices.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "machine/kernel_messages.h"
#include "machine/pci_identity.h"
#include "machine/sysfs_records.h"

namespace gpudiag {
namespace {

using Kind = EventKind;

// Null once there are too many.
PciDevice* logged_device(DeviceMap& devices, PciAddress address) {
  auto place = devices.lower_bound(address);
  if (place == devices.end() || place->first != address) {
    if (devices.size() >= kMaxRecords) return nullptr;
    place = devices.emplace_hint(place, address, PciDevice{address});
  }
  return &place->second;
}

bool speaks_for_any_device(std::string_view driver) {
  constexpr std::string_view kNeutral[] = {"pci",      "pci_bus", "vfio-pci", "vfio_pci",
                                           "pci-stub", "pciback", "nvidiafb", "vgaarb:"};
  return std::ranges::find(kNeutral, driver) != std::end(kNeutral);
}

void learn_driver(std::string_view driver, PciDevice* device, const Line& line) {
  if (device == nullptr || device->class_code || driver.empty() || speaks_for_any_device(driver)) return;
  device->evidence[PciFact::kIdentity] = line.evidence();
  if (const auto vendor = gpu_vendor_of_driver(driver)) {
    device->vendor_id = vendor;
    device->class_code = 0x0300;
  } else if (driver == "pcieport" || driver == "pciehp" || driver == "shpchp" || driver == "dpc" ||
             driver == "aer") {
    device->class_code = 0x0604;
  } else {
    device->class_code = 0xff00;
    device->name = std::string(driver.substr(0, 40)) + " device";
  }
}

void learn_identity(const Event& event, const Line& line, PciDevice& device) {
  const auto vendor_id = static_cast<uint16_t>(event.value >> 16);
  const auto device_id = static_cast<uint16_t>(event.value);
  if (device.device_id && (device.device_id != device_id || device.vendor_id != vendor_id))
    device = {device.address};
  device.vendor_id = vendor_id;
  device.device_id = device_id;
  device.class_code = static_cast<uint16_t>(event.code);
  device.name.clear();
  device.evidence[PciFact::kIdentity] = line.evidence();
  if (contains(event.detail, "Endpoint")) device.port_type = PortType::kEndpoint;
  if (contains(event.detail, "Integrated")) device.port_type = PortType::kIntegrated;
  if (contains(event.detail, "Root Port")) device.port_type = PortType::kRootPort;
  if (contains(event.detail, "Upstream Port")) device.port_type = PortType::kUpstreamPort;
  if (contains(event.detail, "Downstream Port")) device.port_type = PortType::kDownstreamPort;
}

void learn_path(std::string_view path, DeviceMap& devices) {
  std::optional<PciAddress> above;
  for (const PciAddress address : pci_addresses_in_path(path)) {
    // The path of an audio function is also that of its GPU.
    for (const PciAddress function : {address, address.slot()}) {
      PciDevice* device = logged_device(devices, function);
      if (device == nullptr) return;
      device->on_root_bus = !above || above->domain != address.domain;
      if (!device->on_root_bus) device->parent = above;
    }
    above = address;
  }
}

}  // namespace

GPUDIAG_PER_LINE void learn_devices_from_event(const Event& event, const Line& line, DeviceMap& devices) {
  if (event.kind == Kind::kDevicePath) learn_path(event.detail, devices);
  if (!event.device || event.kind == Kind::kBusReleased) return;
  PciDevice* device = logged_device(devices, *event.device);
  learn_driver(event.driver, event.kind == Kind::kAerReceived ? logged_device(devices, *event.other) : device,
               line);
  if (device == nullptr) return;
  if (event.kind == Kind::kDeviceFound) learn_identity(event, line, *device);
  if (event.kind == Kind::kBridgeBuses) {
    device->secondary_bus = event.code;
    device->subordinate_bus = static_cast<int>(event.value);
    line.cite(device->evidence[PciFact::kBuses]);
  }
  if (!event.other) return;
  if (event.kind == Kind::kAerReceived) {
    if (PciDevice* root = logged_device(devices, *event.other)) root->on_root_bus = true;
  }
  if (event.other->bus >= event.device->bus) return;
  if (PciDevice* function = logged_device(devices, event.device->slot())) function->ancestor = event.other;
  device->ancestor = event.other;
}

GPUDIAG_PER_LINE void learn_driver_from_message(std::string_view message, const Line& line,
                                                DeviceMap& devices) {
  const size_t blank = message.find(' ');
  if (blank == std::string_view::npos || message.substr(blank, 20).find('.') == std::string_view::npos)
    return;
  const auto match = match_start(message, "%w %a");
  if (!match || !contains(match->text(1), ".") || match->text(1).size() < 12 || match->text(0).ends_with(':'))
    return;
  // Network drivers put the interface between the address and the colon.
  if (!match->rest.starts_with(':') && !match_start(match->rest.substr(0, 24), " %*: ")) return;
  if (match->text(0)[0] < 'a' || match->text(0)[0] > 'z') return;
  if (const auto address = parse_pci_address(match->text(1));
      address && !speaks_for_any_device(match->text(0)))
    learn_driver(match->text(0), logged_device(devices, *address), line);
}

}  // namespace gpudiag
