// Runs one scenario, and prints what it really did as a line of JSON.
#include <sys/resource.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "workload.h"

namespace {

constexpr const char* kUsage = R"(Usage: gpudiag-workload SCENARIO [NAME=VALUE...]
  demo        Small requests, served while the link is idle and while it is full: count
  rounds      Launch and wait, with planted delays: count, behind_us, event_us, busy_us, upload_kib, pageable,
              copy=h2d|d2h, duty, cold_every, register_kib, hogs, core
  burst       Launches back to back: count or seconds, kernel_us, sync_every, graph, recapture_every, threads
  pipeline    Uploads that overlap kernels: count, upload_kib, kernel_us
  copies      A plain loop of pinned 64 MiB copies: count, copy=h2d|d2h
  everything  One of each operation: fork, end=reset|_exit|segv|kill
  neighbour   Loads the GPU or the link until its input closes: kernel_us, copy=h2d|d2h, duty
All take gpu=PCI_ADDRESS. With turns=1 the scenario is run once for each line of input.
)";

}  // namespace

std::string Settings::text(const std::string& name) const {
  const auto found = values.find(name);
  return found != values.end() ? found->second : "";
}

int64_t Settings::number(const std::string& name, int64_t fallback) const {
  return text(name).empty() ? fallback : strtoll(text(name).c_str(), nullptr, 10);
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const Settings&)> scenarios = {
      {"demo", run_demo},         {"rounds", run_rounds},         {"burst", run_burst},
      {"pipeline", run_pipeline}, {"everything", run_everything}, {"neighbour", run_neighbour},
      {"copies", run_copies}};
  Settings settings;
  bool valid = argc > 1 && scenarios.count(argv[1]) != 0;
  for (int i = 2; i < argc; ++i) {
    const std::string word = argv[i];
    const size_t equals = word.find('=');
    valid = valid && equals != std::string::npos &&
            std::string(kUsage).find(" " + word.substr(0, equals)) != std::string::npos;
    settings.values[word.substr(0, equals)] = word.substr(equals + 1);
  }
  if (!valid) {
    fputs(kUsage, stderr);
    return 2;
  }

  if (int device = 0; !settings.text("gpu").empty()) {
    CHECK(cudaDeviceGetByPCIBusId(&device, settings.text("gpu").c_str()));
    CHECK(cudaSetDevice(device));
  }
  if (settings.number("turns") != 0) {
    warm_up(new_stream());
    for (puts("ready"); fflush(stdout) == 0 && getchar() == '\n'; printf("%.6f\n", truth.loop_s)) {
      truth.loop_s = 0;
      scenarios.at(argv[1])(settings);
    }
  } else {
    scenarios.at(argv[1])(settings);
  }
  CHECK(cudaGetLastError());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  printf("{\"kernels\": %" PRId64 ", \"h2d\": {\"count\": %" PRId64 ", \"bytes\": %" PRId64
         "}, \"d2h\": {\"count\": %" PRId64 ", \"bytes\": %" PRId64 "}, \"d2d\": {\"count\": %" PRId64
         ", \"bytes\": %" PRId64 "}, \"loop_s\": %.6f, \"peak_rss_kib\": %ld, \"end_s\": %.6f}\n",
         truth.kernels.load(), truth.h2d_count.load(), truth.h2d_bytes.load(), truth.d2h_count.load(),
         truth.d2h_bytes.load(), truth.d2d_count.load(), truth.d2d_bytes.load(), truth.loop_s,
         usage.ru_maxrss, seconds_now());
}
