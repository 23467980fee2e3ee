// Records what the machine does beside a program: link traffic and errors, other users of the GPU, the
// traffic of neighbouring devices, and the kernel's events. It works on background threads and a child
// process.
//
// A link sample has either bytes, at the resolution of `traffic_interval_ns`, or error counts, at that of
// `error_interval_ns`. The two series overlap in time.
#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "machine/watch_recorder.h"
#include "model/capture.h"
#include "watch/machine_watcher.h"

namespace gpudiag {

class MachineSampler {
 public:
  struct Options {
    int64_t origin_ns = 0;                                          // The capture's, on the monotonic clock.
    WatchOptions watch = {.sample_interval_ns = 50 * kMillisecond,  // Link speed and neighbours' traffic.
                          .traffic_interval_ns = 15 * kMillisecond,
                          .error_interval_ns = 250 * kMillisecond,
                          .process_interval_ns = 250 * kMillisecond,

                          .trace_module = true};
  };

  // Returns at once.
  static std::unique_ptr<MachineSampler> start(const Options& options);

  // This process and its descendants are the recorded program.
  void set_program(pid_t pid);
  void spare_driver(bool spare) { watcher_.spare_driver(spare); }

  // Moves what was seen into the capture, without ever waiting for a driver. Finds devices by `pci_address`.
  // A machine's only GPU is added if it is not there; of several, those that the program does not use are
  // left out. Records may be taken out of the capture between calls, but its strings and devices must stay.
  void drain(Capture& capture);

  // Takes under 50 ms. One more drain() gets the rest.
  void stop();

 private:
  // A sample of a GPU that the capture does not have yet.
  struct Held {
    int64_t start_ns;
    int64_t end_ns;
    GpuSample sample;
  };

  explicit MachineSampler(const Options& options)
      : run_(begin_run(options.watch.sample_interval_ns, options.origin_ns)), watcher_(options.watch) {}

  void add_notes(Capture& capture) const;
  void prefer_used_gpu(Event& event, const Capture& capture) const;
  void release_held(Capture& capture);
  void focus_on_used_gpus(const Capture& capture);

  MonitorRun run_;
  std::optional<WatchRecorder> recorder_;
  MonitorSample latest_;
  MachineWatcher watcher_;
  bool stopped_ = false;
  bool sampled_ = false;
  std::map<std::string, std::shared_ptr<const GpuDescription>> gpus_;
  std::map<std::string, std::deque<Held>> held_;
  std::deque<Event> held_events_;

  std::map<std::string, int64_t> lost_;
};

}  // namespace gpudiag
