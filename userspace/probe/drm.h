// What AMD's, Intel's and other DRM drivers publish in sysfs.
// These reads enter the driver: they can wake a suspended GPU, restart its idle timer, and block on a hung
// one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/monitor.h"
#include "model/snapshot.h"

namespace gpudiag {

// Copies the files of one GPU for machine/drm_records.h, all but its displays. Intel's power and idle time
// are known from the second copy on.
class DrmFiles {
 public:
  explicit DrmFiles(std::string folder) : folder_(std::move(folder)) {}

  // `processes` are those that have the GPU open.
  SysfsFolder copy(const std::vector<GpuProcess>& processes, int64_t now_ns);

 private:
  struct Count {
    int64_t value = 0;
    int64_t time_ns = 0;
  };

  // How fast the number in that file has grown since the last call, in a second.
  std::optional<double> rate_of(const std::string& path, int64_t now_ns);
  void copy_sensors(int64_t now_ns, SysfsFolder& files);
  void copy_intel_state(int64_t now_ns, SysfsFolder& files);

  std::string folder_;
  std::map<std::string, Count> counts_;
};

// `folder` is the GPU's in sysfs.
std::optional<int64_t> read_drm_replays(const std::string& folder);
std::string read_drm_unique_id(const std::string& folder);

// One look at these GPUs, which must be awake, by their folders. Shares of time take two readings, so it
// lasts a quarter of a second. Nothing if a driver has not answered by the deadline.
std::optional<std::map<std::string, SysfsFolder>> look_at_drm_gpus(const std::string& sysfs_root,
                                                                   const std::vector<std::string>& folders,
                                                                   int64_t deadline_ns);

}  // namespace gpudiag
