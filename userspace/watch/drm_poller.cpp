#include <algorithm>

#include "base/clock.h"
#include "machine/drm_records.h"
#include "machine/kernel_messages.h"
#include "probe/displays.h"
#include "probe/drm.h"
#include "probe/drm_clients.h"
#include "watch/driver_pollers.h"
#include "watch/pacing.h"

namespace gpudiag {
namespace {

// A display keeps a GPU awake anyway, and nouveau's sensors restart no timer.
bool is_worth_a_rest(const std::string& driver, const GpuLoad& load,
                     const std::vector<GpuProcess>& processes) {
  constexpr int64_t kOwnQuestionsPercent = 2;  // They rouse an Intel GPU for a moment.
  if (load.displays > 0) return false;
  if (load.busy_percent) return load.busy_percent <= kOwnQuestionsPercent;
  // AMD's oldest cards have no figure for their load.
  return gpu_vendor_of_driver(driver) == kVendorAmdGpu &&
         std::ranges::none_of(processes, [](const GpuProcess& process) { return process.busy_percent > 0; });
}

class DrmPoller {
 public:
  DrmPoller(const WatchOptions& options, DriverMailbox& mailbox)
      : options_(options), mailbox_(mailbox), clients_(options.proc) {}

  void poll() {
    const std::vector<PciAddress> awake = choose_gpus();
    if (awake.empty()) return;
    for (const PciAddress address : awake)
      mailbox_.with_gpu(address, [](DriverReadings& readings) { readings.asked_ns = monotonic_ns(); });
    const bool scanned = find_clients_if_due(awake);
    auto processes = clients_.read(monotonic_ns());
    for (const PciAddress address : awake)
      poll_gpu(address, std::move(processes[folder_of(address)]), scanned);
  }

 private:
  struct DrmGpu {
    DrmFiles files;
    RestPolicy rest;
  };

  std::string folder_of(PciAddress address) const { return pci_sysfs_folder(options_.sysfs, address); }

  // Those that may be asked now.
  std::vector<PciAddress> choose_gpus() {
    std::vector<PciAddress> awake;
    for (const PciAddress address : mailbox_.with([](const DriverNews& news) { return news.drm_gpus; })) {
      const DrmGpu& gpu = gpus_.try_emplace(address, DrmGpu{DrmFiles(folder_of(address))}).first->second;
      const bool resting = gpu.rest.resting(monotonic_ns());
      mailbox_.with_gpu(address, [&](DriverReadings& readings) { readings.resting = resting; });
      if (!resting && sample_state(options_.sysfs, address) == GpuState::kActive) {
        awake.push_back(address);
      } else {
        clients_.forget(folder_of(address));
      }
    }
    // What woke a GPU may be a new process.
    if (!std::ranges::includes(std::exchange(awake_, awake), awake)) next_scan_ns_ = 0;
    return awake;
  }

  bool find_clients_if_due(const std::vector<PciAddress>& awake) {
    if (monotonic_ns() < next_scan_ns_) return false;
    std::vector<std::string> folders;
    folders.reserve(awake.size());
    for (const PciAddress address : awake) folders.push_back(folder_of(address));
    const int64_t cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    clients_.find(folders);
    // Keep it under 0.5% of a core.
    scan_pause_ns_ =
        std::max(options_.process_interval_ns, 200 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns));
    next_scan_ns_ = monotonic_ns() + scan_pause_ns_;
    return true;
  }

  void poll_gpu(PciAddress address, std::vector<GpuProcess> processes, bool lists_processes) {
    DrmGpu& gpu = gpus_.at(address);
    const std::string folder = folder_of(address);
    bool needs_id = false;
    mailbox_.with_gpu(address,
                      [&](const DriverReadings& readings) { needs_id = readings.load.time_ns == 0; });
    const std::string id = needs_id ? read_drm_unique_id(folder) : "";
    const SysfsFolder files = gpu.files.copy(processes, monotonic_ns());
    GpuLoad load = drm_load_of(files);
    load.displays = count_displays(folder);
    const bool may_rest = is_worth_a_rest(files.at("driver").content, load, processes);
    const LinkErrors errors = {.replays = read_drm_replays(folder)};
    mailbox_.with_gpu(address, [&](DriverReadings& readings) {
      if (!id.empty()) readings.id = "AMD-" + id;
      readings.load = {monotonic_ns(), load};
      readings.error_counters = {monotonic_ns(), errors};
      if (lists_processes) readings.set_processes(std::move(processes), monotonic_ns(), 2 * scan_pause_ns_);
      readings.measures_traffic = false;
      readings.answers = true;
      readings.asked_ns = 0;
    });
    if (options_.let_gpus_sleep) gpu.rest.observe(may_rest, folder, monotonic_ns());
  }

  const WatchOptions& options_;
  DriverMailbox& mailbox_;
  DrmClients clients_;
  std::map<PciAddress, DrmGpu> gpus_;
  std::vector<PciAddress> awake_;
  int64_t next_scan_ns_ = 0;
  int64_t scan_pause_ns_ = 0;
};

}  // namespace

void poll_drm(const WatchOptions& options, DriverMailbox& mailbox, const Signal& stop) {
  DrmPoller poller(options, mailbox);
  do {
    poller.poll();
  } while (!stop.wait_until(monotonic_ns() + options.load_interval_ns));
}

}  // namespace gpudiag
