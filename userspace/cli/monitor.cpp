#include <poll.h>

#include <algorithm>

#include "base/clock.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/device_argument.h"
#include "cli/output_guard.h"
#include "monitor/display.h"
#include "monitor/exporter.h"
#include "monitor/job_meter.h"
#include "monitor/live_findings.h"
#include "monitor/log.h"
#include "monitor/stop_signals.h"
#include "probe/sysfs_files.h"
#include "watch/machine_watcher.h"

namespace gpudiag {
namespace {

// What is fed by the watcher itself, and so goes on while the display is stuck. Any may be null.
struct MonitorOutputs {
  std::shared_ptr<MonitorLog> log;
  std::shared_ptr<MetricsExporter> exporter;
  std::shared_ptr<LiveFindings> findings;

  void operator()(const std::vector<Event>& events, const MonitorSample* sample) const {
    if (log) log->add(events, sample);
    if (exporter) exporter->add(events, sample);
    if (findings) findings->add(events, sample);
  }

  std::optional<Error> problem() const {
    if (std::optional<Error> error = log ? log->problem() : std::nullopt) return error;
    return exporter ? exporter->problem() : std::nullopt;
  }

  Result<> close() const {
    Result<> logged = log ? log->close() : Result<>();
    // The text file gets the last findings.
    if (exporter) findings->close();
    if (exporter) GPUDIAG_CHECK(exporter->close());
    return logged;
  }
};

struct MonitorCommand {
  int64_t interval_ns = kSecond;
  int64_t count = INT64_MAX;
  std::vector<std::string> devices;
  std::string log_path;
  MetricsExporter::Options exports;
  bool jobs = false;
  bool json = false;
  bool verbose = false;
  bool quiet = false;

  void declare(Arguments& arguments) {
    arguments.duration("-i,--interval", interval_ns, "Time between samples (default: 1s)");
    arguments.option("-n,--count", count, "N", "Stop after this many samples");
    arguments.option("--device", devices, "BDF", "Also watch this PCIe device; may be repeated");
    arguments.output("--log", log_path, monitor_log_output(),
                     "Append everything to a log that survives a crash");
    arguments.option("--listen", exports.listen, "[HOST:]PORT",
                     "Serve Prometheus metrics, on loopback unless HOST is given");
    arguments.output("--textfile", exports.textfile, metrics_output(),
                     "Keep Prometheus metrics in a file, for node_exporter");
    arguments.flag("--jobs", jobs,
                   "As root: show what each process's GPU jobs wait for, on amdgpu, xe and nouveau");
    arguments.flag("--json", json, "Print one JSON object for each sample");
    arguments.flag("-v,--verbose", verbose, "Show every fact and every kernel message");
    arguments.flag("-q,--quiet", quiet, "Show no samples");
    arguments.exclusive("--quiet", "--json");
    arguments.examples(
        "  gpudiag monitor --interval 0.1\n"
        "  sudo gpudiag monitor --log egpu.log    then, after a crash: gpudiag doctor egpu.log\n"
        "  gpudiag monitor --json --count 10\n"
        "  gpudiag monitor --quiet --listen 9835");
  }

  bool exporting() const { return !exports.listen.empty() || !exports.textfile.empty(); }

  Result<WatchOptions> watch_options() const {
    if (interval_ns < 10 * kMillisecond || interval_ns > 3600 * kSecond)
      return fail("--interval must be between 10 ms and one hour").hint("write it like 0.1, 250ms or 30s");
    if (count < 1) return fail("--count must be at least 1").hint("leave it out to run until interrupted");
    const int64_t slow_interval_ns = std::clamp(interval_ns, kSecond, 5 * kSecond);
    WatchOptions options = {.sample_interval_ns = interval_ns,
                            .traffic_interval_ns = std::min(interval_ns, 250 * kMillisecond),
                            .error_interval_ns = slow_interval_ns,
                            .process_interval_ns = 2 * slow_interval_ns,
                            .load_interval_ns = slow_interval_ns,
                            .memory_interval_ns = exporting() ? 60 * kSecond : 0,
                            .setup_interval_ns = 5 * slow_interval_ns,
                            .driver_start_wait_ns = 3 * kSecond,
                            .let_gpus_sleep = true};
    for (const std::string& device : devices) {
      GPUDIAG_TRY(const PciAddress address, parse_device_argument(device));
      if (!path_exists(pci_sysfs_folder(options.sysfs, address)))
        return fail("there is no PCI device {}", address.str()).hint("lspci -D lists them");
      options.also.push_back(address);
    }
    return options;
  }

  Result<MonitorOutputs> open_outputs(const MonitorRun& run, const WatchOptions& options) const {
    MonitorOutputs outputs;
    if (exporting()) {
      GPUDIAG_TRY(outputs.exporter, MetricsExporter::start(exports));
    }
    if (exporting() || !quiet) {
      outputs.findings = std::make_shared<LiveFindings>(
          run, options.also, [exporter = outputs.exporter](const LiveFindings::Findings& found) {
            if (exporter) exporter->set_findings(*found);
          });
    }
    if (!log_path.empty()) {
      GPUDIAG_CHECK(make_way_for_log(log_path));
      GPUDIAG_TRY(outputs.log, MonitorLog::open(log_path, run, count));
    }
    if (!exports.listen.empty())
      print_progress(fmt::format("Serving metrics at http://{}/metrics\n", outputs.exporter->address()));
    return outputs;
  }

  std::unique_ptr<MonitorDisplay> open_display(int stop_fd) const {
    if (json || quiet) return open_line_display(json ? LineFormat::kJson : LineFormat::kNone, stop_fd);
    if (std::unique_ptr<MonitorDisplay> screen = open_screen_display(verbose)) return screen;
    return open_line_display(verbose ? LineFormat::kVerboseText : LineFormat::kText, stop_fd);
  }

  Result<> show(MachineWatcher& watcher, MonitorRun run, int stop_fd, const MonitorOutputs& outputs) const {
    const std::unique_ptr<MonitorDisplay> display = open_display(stop_fd);
    for (int64_t shown = 0; display->update(run, outputs.problem());) {
      pollfd waits[] = {{stop_fd, POLLIN, 0}, {watcher.fd(), POLLIN, 0}, {display->input_fd(), POLLIN, 0}};
      poll_until(waits, std::size(waits), display->next_update_ns());
      if (waits[0].revents != 0) break;
      if (waits[1].revents == 0) continue;
      run.utc_offset_ns = realtime_ns() - monotonic_ns();  // It changes when the machine is suspended.
      MachineWatcher::Harvest harvest = watcher.take();
      auto event = harvest.events.begin();
      for (MonitorSample& sample : harvest.samples) {
        for (; event != harvest.events.end() && event->time_ns <= sample.end_ns; ++event)
          display->add(std::move(*event));
        if (outputs.findings) sample.findings = outputs.findings->latest();
        GPUDIAG_CHECK(display->add(run, std::move(sample)));
        if (++shown == count) return {};
      }
      for (; event != harvest.events.end(); ++event) display->add(std::move(*event));
    }
    return {};
  }

  Result<int> run() const {
    GPUDIAG_TRY(WatchOptions options, watch_options());
    const UniqueFd stop = catch_stop_signals();
    const MonitorRun run = begin_run(interval_ns, monotonic_ns());
    GPUDIAG_TRY(const MonitorOutputs outputs, open_outputs(run, options));
    const auto meter = jobs ? std::make_shared<JobMeter>(options.sysfs) : nullptr;
    if (meter) options.amend = [meter](MonitorSample* sample) { meter->amend(sample); };
    MachineWatcher watcher(options, outputs);
    const Result<> shown = show(watcher, run, stop.get(), outputs);
    watcher.stop(monotonic_ns() + 200 * kMillisecond);
    if (meter) meter->close();
    GPUDIAG_CHECK(outputs.close());
    GPUDIAG_CHECK(shown);
    return kExitSuccess;
  }
};

}  // namespace

Action declare_monitor(Arguments& arguments) { return declare_command<MonitorCommand>(arguments); }

}  // namespace gpudiag
