// Watches every GPU and its path on background threads. `monitor` and `record` are both built on this.
// No member waits for a driver, and nothing here wakes a sleeping device.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "base/background_thread.h"
#include "model/monitor.h"
#include "watch/options.h"

namespace gpudiag {

// Describes a run of the watcher that begins at `now_ns`.
MonitorRun begin_run(int64_t interval_ns, int64_t now_ns);

class MachineWatcher {
 public:
  // Oldest first. If they are not taken, the oldest are dropped and counted in MonitorSample::lost.
  struct Harvest {
    std::vector<Event> events;
    std::vector<MonitorSample> samples;
  };

  // Hears everything first, on the watcher's thread, however late take() is called. It must not block, and
  // must own what it uses. `sample` may be null.
  using Listener = std::function<void(const std::vector<Event>& events, const MonitorSample* sample)>;

  explicit MachineWatcher(const WatchOptions& options, Listener listener = {});
  ~MachineWatcher();

  int fd() const;  // Readable when there is something to take.
  Harvest take();

  void set_program(int64_t pid);
  // Spares the driver questions about any other GPU.
  void set_focus(std::set<PciAddress> gpus);
  // Meanwhile NVIDIA's driver is not asked about traffic, and seldom about the rest.
  void spare_driver(bool spare);

  // Has one last sample taken, and waits for it until the deadline.
  void stop(int64_t deadline_ns);

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
  std::vector<std::unique_ptr<BackgroundThread>> threads_;
};

}  // namespace gpudiag
