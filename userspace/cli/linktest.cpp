#include "render/linktest.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "base/clock.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/device_argument.h"
#include "cli/junit_file.h"
#include "cli/output_guard.h"
#include "cli/progress_bar.h"
#include "linktest/judge.h"
#include "linktest/run.h"
#include "linktest/saved.h"
#include "monitor/linktest_log.h"

namespace gpudiag {
namespace {

std::atomic<bool> linktest_interrupted = false;

// The first signal ends the test with a report, and the second at once.
void end_linktest_on_signals() {
  struct sigaction action {};
  action.sa_handler = [](int) { linktest_interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

struct LinktestCommand {
  linktest::Options options;
  std::vector<std::string> devices;
  std::vector<std::string> sizes;
  std::vector<std::string> expect;
  std::vector<std::string> apis;
  int64_t max_errors = INT64_MIN;
  int64_t min_percent = INT64_MIN;
  int64_t soak_ns = INT64_MIN;
  JunitFile junit{"linktest", "driver"};
  std::string log_path;
  std::vector<std::string> saved;
  std::unique_ptr<LinktestLog> log;
  bool json = false;

  void declare(Arguments& arguments) {
    arguments.option("--device", devices, "BDF",
                     "Test only this GPU, NVMe drive or other device; may be repeated");
    arguments.option("--api", apis, "API", "Load GPUs by cuda or vulkan (default: CUDA where it can)");
    arguments.option("--expect", expect, "LINK",
                     "Fail below this link or its bandwidth: gen4x16, gen4 or x16");
    arguments.duration("--soak", soak_ns,
                       "Keep the link full for this long (default: 1s, or one run of COMMAND)");
    arguments.option("--size", sizes, "SIZE",
                     "Measure this copy size and 64M, not the usual range; may be repeated");
    arguments.option("--min-percent", min_percent, "N",
                     "Fail below this share of the expected bandwidth (default: 70)");
    arguments.option("--max-errors", max_errors, "N",
                     "Allow this many corrected errors in all (default: the doctor judges their rate)");
    arguments.duration("--timeout", options.stall_ns,
                       "Fail if the driver is silent this long (default: 30s)");
    junit.declare(arguments);
    arguments.output("--log", log_path, monitor_log_output(),
                     "Append the machine's state and the checks to a log that survives a crash");
    arguments.option("--read", saved, "FILE",
                     "Instead of testing, show the last checks in such a log, or in saved JSON");
    arguments.json(json);
    arguments.program(options.command);
    for (const char* other : {"--device", "--api", "--expect", "--soak", "--size", "--min-percent",
                              "--max-errors", "--log", "--json"})
      arguments.exclusive("--read", other);
    arguments.examples(
        "  gpudiag linktest\n"
        "  gpudiag linktest --expect gen4x16 --soak 8h --log soak.log    then, after a crash: gpudiag "
        "linktest --read soak.log\n"
        "  sudo gpudiag linktest --device 04:00.0    an NVMe drive, which is only read\n"
        "  gpudiag linktest --device 05:00.0 -- iperf3 -c server");
  }

  Result<> read_sizes() {
    if (!sizes.empty()) options.sizes_bytes = {linktest::kLargeCopyBytes};
    for (const std::string& text : sizes) {
      GPUDIAG_TRY(const int64_t size_bytes, parse_size_bytes(text));
      if (size_bytes < 8 || size_bytes > kGiB || size_bytes % 8 != 0)
        return fail("--size must be a multiple of 8 bytes, up to 1G, and not '{}'", text);
      const auto place = std::lower_bound(options.sizes_bytes.begin(), options.sizes_bytes.end(), size_bytes);
      if (place == options.sizes_bytes.end() || *place != size_bytes)
        options.sizes_bytes.insert(place, size_bytes);
    }
    return {};
  }

  Result<> read_options() {
    for (const std::string& text : devices) {
      GPUDIAG_TRY(options.devices.emplace_back(), parse_device_argument(text));
    }
    GPUDIAG_TRY(options.expect, linktest::parse_expect_option(expect));
    for (const std::string& name : apis) {
      if (name != "cuda" && name != "vulkan") return fail("--api {} is neither cuda nor vulkan", name);
      options.api = name == "cuda" ? linktest::Api::kCuda : linktest::Api::kVulkan;
    }
    if (!options.command.empty() && options.devices.size() != 1)
      return fail("the command '{}' needs one --device, whose link it loads", options.command.front())
          .hint("see gpudiag linktest --help");
    if (!options.command.empty() && (options.api || !sizes.empty()))
      return fail("--api and --size do not apply to a command");
    if (min_percent != INT64_MIN) options.min_percent = min_percent;
    if (soak_ns != INT64_MIN) options.soak_ns = soak_ns;
    if (max_errors != INT64_MIN) options.max_errors = max_errors;
    if (options.max_errors.value_or(0) < 0) return fail("--max-errors must not be negative");
    if (options.min_percent.value_or(0) < 0 || options.min_percent > 200)
      return fail("--min-percent must be from 0 to 200");
    if (options.soak_ns.value_or(1) <= 0) return fail("--soak must be longer than zero");
    if (options.stall_ns < kSecond) return fail("--timeout must be at least 1s");
    return read_sizes();
  }

  Result<int> report(const Result<linktest::Results>& results) const {
    if (!results) return junit.finish(results.error());
    const Result<> printed = print_result(
        json ? render_linktest_json(*results) : render_linktest_text(*results, text_style_of(STDOUT_FILENO)));
    GPUDIAG_CHECK(junit.finish(render_linktest_suites(*results), results->duration_ns));
    GPUDIAG_CHECK(printed);
    return results->passed() ? kExitSuccess : kExitFinding;
  }

  // A file that cannot be written now is tried again, and told of at the end.
  void keep_results_so_far(const linktest::Progress& progress) const {
    linktest::Results results = progress.results_so_far();
    if (results.gpus.empty()) return;
    for (linktest::GpuResult& gpu : results.gpus) linktest::judge(gpu, options);
    if (log) log->add_results(results, false);
    static_cast<void>(junit.update(render_linktest_suites(results), results.duration_ns));
  }

  Result<linktest::Results> test(bool& driver_hung) {
    if (!log_path.empty()) {
      GPUDIAG_CHECK(make_way_for_log(log_path));
      GPUDIAG_TRY(log, LinktestLog::open(log_path, options.devices));
    }
    ProgressBar display;
    int64_t keep_at_ns = 0;
    GPUDIAG_TRY(linktest::Results results, linktest::run(options, [&](const linktest::Progress& progress) {
                  // The user's command has the terminal.
                  if (options.command.empty())
                    display.show(progress.fraction, progress.step, progress.detail);
                  if (log) log->add_data(progress.data);
                  if ((log || junit.wanted()) && !progress.data.empty() && monotonic_ns() >= keep_at_ns) {
                    keep_at_ns = monotonic_ns() + 900 * kMillisecond;
                    keep_results_so_far(progress);
                  }
                  return !linktest_interrupted;
                }));
    driver_hung = results.driver_hung;
    if (results.gpus.empty())
      return fail("the driver gave no answer for {} as it started", format_duration(options.stall_ns))
          .hint("run gpudiag doctor to see why");
    for (linktest::GpuResult& gpu : results.gpus) linktest::judge(gpu, options);
    if (log) log->add_results(results, true);
    return results;
  }

  Result<linktest::Results> read_saved() const {
    if (saved.size() > 1 || !options.command.empty()) return fail("--read takes one file");
    GPUDIAG_TRY(Input input, Input::open(saved.front()));
    return linktest::read_saved_test(input);
  }

  Result<int> run() {
    if (!saved.empty()) return report(read_saved());
    GPUDIAG_CHECK(read_options());
    GPUDIAG_CHECK(junit.begin());
    end_linktest_on_signals();
    bool driver_hung = false;
    const Result<linktest::Results> results = test(driver_hung);
    const Result<> logged = log ? log->close() : Result<>();
    Result<int> status = report(results);
    if (status && !logged) status = fail(logged.error());
    if (driver_hung) {
      if (!status) print_error(status.error());
      _exit(status.value_or(kExitBadInput));
    }
    return status;
  }
};

}  // namespace

Action declare_linktest(Arguments& arguments) { return declare_command<LinktestCommand>(arguments); }

}  // namespace gpudiag
