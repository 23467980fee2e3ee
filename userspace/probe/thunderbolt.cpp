#include "probe/thunderbolt.h"

#include "base/file.h"
#include "probe/sysfs_files.h"

namespace gpudiag {

std::map<std::string, SysfsFolder> snapshot_thunderbolt(const std::string& sysfs_root) {
  const std::string bus = sysfs_root + "/bus/thunderbolt/devices/";
  std::map<std::string, SysfsFolder> folders;
  for (const std::string& name : names_in(bus)) {
    SysfsFolder& folder = folders[name];
    folder["path"] = {link_target(bus + name), bus + name};
    copy_attributes(
        bus + name,
        {"security", "iommu_dma_protection", "deauthorization", "authorized", "generation", "unique_id",
         "vendor_name", "device_name", "rx_speed", "rx_lanes", "tx_speed", "tx_lanes", "maxhopid"},
        folder);
  }
  return folders;
}

}  // namespace gpudiag
