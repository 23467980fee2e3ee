#include "probe/drm.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/background_thread.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "machine/drm_records.h"
#include "probe/displays.h"
#include "probe/drm_clients.h"
#include "probe/holders.h"
#include "probe/sysfs_files.h"

namespace gpudiag {
namespace {

// Where xe and i915 keep the same things, for the part of the GPU that draws.
struct IntelFiles {
  std::string idle_ms, clock, top_clock, reason;
};

std::optional<IntelFiles> find_intel_files(const std::string& folder) {
  if (const std::string gt = folder + "/tile0/gt0/"; path_exists(gt))
    return IntelFiles{gt + "gtidle/idle_residency_ms", gt + "freq0/act_freq", gt + "freq0/rp0_freq",
                      gt + "freq0/throttle/reason_"};
  const std::string card = drm_card_folder(folder);
  if (card.empty() || !path_exists(card + "/gt_act_freq_mhz")) return std::nullopt;
  return IntelFiles{card + "/power/rc6_residency_ms", card + "/gt_act_freq_mhz", card + "/gt_RP0_freq_mhz",
                    card + "/gt/gt0/throttle_reason_"};
}

}  // namespace

std::optional<double> DrmFiles::rate_of(const std::string& path, int64_t now_ns) {
  const std::optional<int64_t> value = parse_int(read_attribute(path));
  if (!value || *value < 0) return std::nullopt;
  const Count before = std::exchange(counts_[path], {*value, now_ns});
  // A GPU's counters may stand still or start anew while it sleeps.
  constexpr int64_t kLongestGapNs = 7 * kSecond;
  const int64_t span_ns = now_ns - before.time_ns;
  if (before.time_ns == 0 || span_ns <= 0 || span_ns > kLongestGapNs || *value < before.value)
    return std::nullopt;
  return static_cast<double>(*value - before.value) * kSecond / static_cast<double>(span_ns);
}

void DrmFiles::copy_sensors(int64_t now_ns, SysfsFolder& files) {
  for (const std::string& name : names_in(folder_ + "/hwmon")) {
    const std::string hwmon = fmt::format("{}/hwmon/{}", folder_, name);
    if (read_attribute(hwmon + "/name").starts_with("i915_gt")) continue;
    for (const std::string_view file : kDrmSensorFiles) copy_attributes(hwmon, {file}, files);
    // The whole card's, or else the chip's.
    const std::string card_energy = hwmon + "/energy1_input";
    const std::string energy = path_exists(card_energy) ? card_energy : hwmon + "/energy2_input";
    if (const std::optional<double> microwatts = rate_of(energy, now_ns))
      files["mean_power"] = {std::to_string(std::llround(*microwatts)), energy};
    return;
  }
}

void DrmFiles::copy_intel_state(int64_t now_ns, SysfsFolder& files) {
  const std::optional<IntelFiles> intel = find_intel_files(folder_);
  if (!intel) return;
  if (const std::optional<double> idle_ms = rate_of(intel->idle_ms, now_ns))
    files["awake_percent"] = {std::to_string(std::lround(std::max(100 - *idle_ms / 10, 0.0))),
                              intel->idle_ms};
  files["clocks"] = {
      fmt::format("{} of {} MHz", read_attribute(intel->clock), read_attribute(intel->top_clock)),
      intel->clock};
  std::vector<std::string> active;
  for (const char* reason : {"pl1", "pl2", "thermal", "ratl", "vr_thermalert", "prochot"}) {
    if (read_attribute(intel->reason + reason) == "1") active.emplace_back(reason);
  }
  files["throttling"] = {join(active, " "), intel->reason + "*"};
}

SysfsFolder DrmFiles::copy(const std::vector<GpuProcess>& processes, int64_t now_ns) {
  SysfsFolder files;
  files["driver"] = {file_name_of(link_target(folder_ + "/driver")), folder_ + "/driver"};
  for (const std::string_view file : kDrmDeviceFiles) copy_attributes(folder_, {file}, files);
  copy_sensors(now_ns, files);
  copy_intel_state(now_ns, files);
  const std::string metrics = folder_ + "/gpu_metrics";
  if (std::string text = amd_throttling_text(read_file(metrics, kMiB).value_or("")); !text.empty())
    files["throttling"] = {std::move(text), metrics};
  // nouveau's clients have no figures, and none of another user's are seen without root.
  if (files["driver"].content != "nouveau" && !drm_card_folder(folder_).empty())
    files["clients"] = {clients_text(processes, geteuid() == 0), default_proc_root() + "/*/fdinfo"};
  return files;
}

std::optional<int64_t> read_drm_replays(const std::string& folder) {
  const std::string id = read_attribute(folder + "/device");
  return amd_replays(parse_int<uint16_t>(id.substr(id.find('x') + 1), 16),
                     read_attribute(folder + "/pcie_replay_count"));
}

std::string read_drm_unique_id(const std::string& folder) {
  std::string id = read_attribute(folder + "/unique_id");
  return id.find_first_not_of('0') == std::string::npos ? "" : id;
}

std::optional<std::map<std::string, SysfsFolder>> look_at_drm_gpus(const std::string& sysfs_root,
                                                                   const std::vector<std::string>& folders,
                                                                   int64_t deadline_ns) {
  const auto copies = std::make_shared<std::map<std::string, SysfsFolder>>();
  const BackgroundThread looker([=](const Signal& stop) {
    DrmClients clients(default_proc_root());
    std::vector<DrmFiles> gpus(folders.begin(), folders.end());
    bool has_counters = false;
    const auto look = [&] {
      auto processes = clients.read(monotonic_ns());
      for (size_t i = 0; i < folders.size(); ++i) {
        const SysfsFolder& files = (*copies)[folders[i]] =
            gpus[i].copy(processes[folders[i]], monotonic_ns());
        has_counters = has_counters || !processes[folders[i]].empty() || files.contains("clocks");
      }
    };
    clients.find(folders);
    look();
    if (has_counters && !stop.wait_until(monotonic_ns() + 250 * kMillisecond)) look();
    for (auto& [folder, files] : *copies) copy_displays(folder, files, sysfs_root + "/kernel/debug");
  });
  return looker.wait_until_finished(deadline_ns) ? std::optional(*copies) : std::nullopt;
}

}  // namespace gpudiag
