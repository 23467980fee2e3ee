#include <unistd.h>

#include "base/output.h"
#include "base/status_line.h"
#include "base/text.h"
#include "base/units.h"
#include "calibration/calibration.h"
#include "cli/commands.h"
#include "cli/early_exit.h"
#include "cli/live_view.h"
#include "cli/profile_flags.h"
#include "cli/trace_files.h"
#include "record/program.h"
#include "record/recorder.h"
#include "render/report/json.h"
#include "render/report/text.h"
#include "store/capture_edits.h"
#include "store/capture_reader.h"

namespace gpudiag {
namespace {

// From this many kernels on, analysing a capture takes long enough to be worth avoiding.
constexpr int64_t kManyKernels = 100'000;

// A file's name as it can be pasted into a shell.
std::string as_shell_word(const std::string& path) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
  std::string word = path.starts_with('-') ? "./" : "";
  if (path.find_first_not_of(kPlain) == std::string::npos) return word + path;
  for (const char c : path) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return "'" + word + "'";
}

std::string content_of(const Capture& capture) {
  if (capture.streams.empty() && !capture.jobs.empty())
    return format_count(std::ssize(capture.jobs), "job is", "jobs are");
  return fmt::format("{} and {} are", format_count(std::ssize(capture.kernels), "kernel"),
                     format_count(std::ssize(capture.copies), "copy", "copies"));
}

Result<> store_calibrations(const std::string& path, const Calibrations& made) {
  for (const Note& note : made.failures) GPUDIAG_CHECK(store_note(path, note));
  for (const auto& [device, round_trip_ns] : made.found)
    GPUDIAG_CHECK(store_idle_round_trip(path, device, round_trip_ns));
  return {};
}

struct RecordCommand {
  RecordOptions options{.output = "gpudiag.db"};
  bool live = false;
  bool detail = false;
  bool sample = false;
  bool no_probe = false;
  bool no_host_samples = false;
  bool quiet = false;
  bool json = false;
  ProfileFlags profile;

  // What the recording held.
  int64_t kernel_count = 0;
  std::vector<Device> devices;

  void declare(Arguments& arguments) {
    arguments.output("-o,--output", options.output, recording_output(),
                     "The capture to write (default: gpudiag.db)");
    arguments.option("--pid", options.pid, "PID",
                     "Record this running process and its children, which then run on");
    arguments.duration("--duration", options.duration_ns, "With --pid: for how long (default: 10s)");
    arguments.flag("--live", live, "Show the latency histogram while the program runs");
    arguments.flag("--detail", detail, "Add queued and submitted times, and link traffic every 100 us");
    arguments.flag("--sample", sample,
                   "For production: time the work of short windows, at under 2% of the run time");
    arguments.duration("--sample-every", options.sample_period_ns,
                       "With --sample: the pause between windows, whatever that costs");
    arguments.size("--max-size", options.max_bytes,
                   "Keep only the newest records that fit (default: no limit, or 256M with --sample)");
    profile.declare(arguments);
    arguments.option("--user", options.user, "NAME",
                     "Under sudo: run the program as this user, as in --user $USER");
    arguments.flag("--no-host-samples", no_host_samples,
                   "Do not sample the stacks of the threads that launch");
    arguments.flag("--no-probe", no_probe, "Never measure the idle link after the program has ended");
    arguments.flag("-q,--quiet", quiet, "Print no summary");
    arguments.flag("--json", json, "Print the summary as JSON, also to standard error");
    arguments.exclusive("--detail", "--sample");
    for (const char* other : {"--detail", "--sample", "--user"}) arguments.exclusive("--pid", other);
    arguments.program(options.command);
    arguments.examples(
        "  gpudiag record -o run.db -- ./app --its-option\n  gpudiag record --live -- python3 train.py\n"
        "  sudo -E gpudiag record --user $USER -- vkcube\n  gpudiag record --pid 4242 --duration 10s");
  }

  Result<> check_options() {
    if (options.command.empty() && options.pid == 0)
      return fail("no program to record").hint("as in: gpudiag record -o run.db -- ./app");
    if (options.pid != 0 && !options.command.empty()) return fail("give either --pid or a program to run");
    if (options.pid == 0 && options.duration_ns != 0)
      return fail("--duration needs --pid")
          .hint("Ctrl-C ends the recording of a program that gpudiag starts");
    if (options.pid != 0 && !profile.words().empty())
      return fail("with --pid, only the timeline can be recorded")
          .hint("for the rest, start the program under gpudiag record");
    if (options.duration_ns == 0) options.duration_ns = 10 * kSecond;
    no_probe |= options.pid != 0;  // The link is not idle.
    GPUDIAG_CHECK(check_capture_name(options.output));
    if (options.sample_period_ns != 0 && !sample) return fail("--sample-every needs --sample");
    if (options.max_bytes != 0 && options.max_bytes < kMiB) return fail("--max-size must be at least 1 MiB");
    if (options.max_bytes == 0 && sample) options.max_bytes = 256 * kMiB;
    options.sample_host = !no_host_samples;
    options.profile = profile.words();
    options.mode = detail ? RecordMode::kDetail : sample ? RecordMode::kSample : RecordMode::kFull;
    return {};
  }

  Result<Recording> record_program() {
    LiveView view;
    options.on_batch = [&](const Capture& batch) {
      kernel_count += std::ssize(batch.kernels);
      devices = batch.devices;
      if (live) view.update(batch);
    };
    options.before_stop = [&] { view.hide(); };
    return options.pid != 0 ? record_running(options) : record(options);
  }

  Result<> calibrate_and_summarise(const Recording& recording, const EarlyExit& early_exit) const {
    const std::string& path = recording.path;
    if (quiet && no_probe) return {};
    if (quiet && kernel_count >= kManyKernels) {
      if (const auto found = calibrate_from_memory(devices, options.mode))
        return early_exit.after([&] { return store_calibrations(path, {*found}); });
    }

    if (!quiet) show_status("gpudiag: analysing " + path);
    GPUDIAG_TRY(Capture capture, read_capture(path));
    std::optional<Attribution> attribution(capture);
    Calibrations made;
    const Result<> stored = early_exit.after([&] {
      if (!no_probe) made = calibrate(*attribution, options.mode, recording.cupti_path);
      return store_calibrations(path, made);
    });
    if (!stored) print_error({"the idle link's round trip was not saved: " + stored.error().message, ""});
    if (quiet) return {};

    for (const Note& note : made.failures) capture.add_note(note);
    for (const auto& [device, round_trip_ns] : made.found)
      capture.devices[device].idle_round_trip_ns = round_trip_ns;
    if (!made.found.empty()) attribution.emplace(capture);
    return summarise(path, *attribution);
  }

  Result<> summarise(const std::string& path, const Attribution& attribution) const {
    const Capture& capture = attribution.capture();
    GPUDIAG_TRY(const Selection selection, Selection::create(attribution.schedule(), {}));
    const Report report = make_report(attribution, selection);
    if (json) {
      JsonWriter writer(JsonWriter::Layout::kOneLine);
      writer.object([&] { write_report_fields(writer, capture, report); });
      print_progress(writer.take());
    } else {
      print_progress(fmt::format("\ngpudiag: {} in {}\n\n{}", content_of(capture), printable(path),
                                 render_summary(capture, report, text_style_of(STDERR_FILENO))));
      if (report.busiest() != nullptr || report.code || report.jobs)
        print_progress(
            fmt::format("\nFor the evidence: gpudiag report {}\n", printable(as_shell_word(path))));
    }
    return {};
  }

  Result<int> run() {
    GPUDIAG_CHECK(check_options());
    GPUDIAG_TRY(const Recording recording, record_program());

    // From here on, nothing changes the exit status.
    if (recording.error) print_error(*recording.error);
    if (recording.path != options.output) {
      print_error({fmt::format("{}{} is left as it was",
                               recording.wait_status != 0 ? "this run failed, so " : "", options.output),
                   fmt::format("what was recorded is in {}", recording.path)});
    }
    const EarlyExit early_exit(recording.wait_status);
    if (const Result<> done = calibrate_and_summarise(recording, early_exit); !done)
      print_error(done.error());
    repeat_fatal_signal(recording.wait_status);
    return shell_status(recording.wait_status);
  }
};

}  // namespace

Action declare_record(Arguments& arguments) { return declare_command<RecordCommand>(arguments); }

}  // namespace gpudiag
