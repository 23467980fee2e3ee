#include "record/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/text.h"
#include "record/auditor.h"
#include "record/collector.h"
#include "record/program.h"

namespace gpudiag {
namespace {

constexpr const char* kCudaVariable = "CUDA_INJECTION64_PATH";
constexpr const char* kNvtxVariable = "NVTX_INJECTION64_PATH";

// What makes the program load our library. Where that cannot work, adds a note instead.
std::map<std::string, std::string> injection_environment(const std::string& spool,
                                                         const RecordOptions& options, Capture& capture) {
  const RecordMode mode = options.mode;
  std::map<std::string, std::string> added = {
      {wire::kSpoolFolderVariable, spool},
      {wire::kModeVariable, mode == RecordMode::kDetail   ? "detail"
                            : mode == RecordMode::kSample ? "sample"
                                                          : ""},
      {wire::kSamplePeriodVariable, std::to_string(options.sample_period_ns)}};

  const std::optional<std::string> library = injected_library(capture);
  if (!library) return added;
  const std::string holder = environment(kCudaVariable);
  if (!holder.empty() && file_name_of(holder) != file_name_of(*library)) {
    capture.add_note({fmt::format("Another profiler holds CUPTI ({} is {}), so no GPU work was recorded.",
                                  kCudaVariable, holder),
                      "Run gpudiag outside that tool, or give that tool's trace to gpudiag report."});
  } else {
    added[kCudaVariable] = *library;
    added[wire::kProfileVariable] = join(options.profile, ",");
    if (mode == RecordMode::kSample) {
      add_auditor(added);
    } else {
      // In a sample, ranges would cost the program time between the windows too.
      added[kNvtxVariable] = *library;
    }
  }
  return added;
}

void explain_absent_work(const RecordOptions& options, Capture& capture) {
  if (capture.processes.empty()) {
    capture.add_note(
        {"No process started CUDA with gpudiag's library loaded.",
         "If the program does use a GPU, then either the NVIDIA driver is missing, or something in between "
         "(sudo, a container, env -i, another profiler) dropped or replaced CUDA_INJECTION64_PATH."});
  } else if (options.mode == RecordMode::kSample && capture.streams.empty()) {
    capture.add_note({"No sampling window held any GPU work.", "Record a short program without --sample."});
  }
}

// Otherwise the other end of a pipe would not notice that the program has closed its end.
void let_go_of_input_and_output() {
  const Result<UniqueFd> nothing = open_file("/dev/null", O_RDWR);
  if (!nothing) return;
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing->get(), fd);
}

// Ctrl-C is how the recording of a long job ends. A run that failed must not cost an earlier capture.
bool deserves_the_name(const Capture& capture, bool has_jobs) {
  const int64_t status = capture.info.exit_status.value_or(-1);
  return status == 0 ||
         ((status == 128 + SIGINT || status == 128 + SIGTERM) && (has_jobs || !capture.streams.empty()));
}

}  // namespace

Result<Recording> record(const RecordOptions& options) {
  std::optional<Account> account;
  if (!options.user.empty()) {
    GPUDIAG_TRY(account, find_account(options.user));
  }
  GPUDIAG_TRY(CaptureOutput output, CaptureOutput::prepare(options.output, options.max_bytes));
  GPUDIAG_TRY(const SpoolPlace place, SpoolPlace::create(account ? account->uid : geteuid()));

  Capture capture;
  const auto added_environment = injection_environment(place.path(), options, capture);
  Result<KernelTrace> job_trace = start_tracing_jobs(options.mode);
  const int64_t origin_ns = begin_capture(capture, join(options.command, " "));
  GPUDIAG_TRY(Program program,
              Program::start(options.command, added_environment, account,
                             {.before_stop = options.before_stop, .if_killed = [&] { place.remove(); }}));
  let_go_of_input_and_output();

  Collector collector(options, output, capture, place, program.pid(), origin_ns, std::move(job_trace));
  std::optional<int> status;
  collector.collect_until(
      [&](int64_t timeout_ns) { return (status = program.wait(timeout_ns)).has_value(); });
  capture.info.exit_status = shell_status(*status);
  capture.info.end_signal = program.end_signal();
  if (added_environment.contains(kCudaVariable) && !collector.has_jobs())
    explain_absent_work(options, capture);
  collector.store();

  std::string path = output.close(capture, deserves_the_name(capture, collector.has_jobs()));
  return Recording{*status, std::move(path), output.error(), account ? "" : collector.spools().cupti_path()};
}

}  // namespace gpudiag
