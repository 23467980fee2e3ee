#include "analysis/diff/partial.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "model/loss.h"

namespace gpudiag {
namespace {

// Any counter that is not known to be harmless counts, so that a new one cannot let a gate pass.
bool may_cost_gpu_work(std::string_view counter, bool sampled) {
  constexpr std::string_view kBesideTheWork[] = {loss::kCuptiWaitsWithoutStream, loss::kNvtxUnmatchedEnds,
                                                 loss::kNsysUnfinishedRanges, loss::kProfileMissingCubins};
  // A sample never has all the work, and its totals are not compared.
  if (sampled && (counter == loss::kCaptureEvictedRecords || counter == loss::kSampleUntimedWindows))
    return false;
  return loss_counter(counter).subject == LossSubject::kProgram && !counter.starts_with("pc.") &&
         std::ranges::count(kBesideTheWork, counter) == 0;
}

size_t count_ranks(const Capture& capture) {
  std::set<int64_t> ranks;
  for (const Stream& stream : capture.streams) {
    if (const auto& rank = capture.processes[stream.process].rank) ranks.insert(*rank);
  }
  return ranks.size();
}

}  // namespace

std::vector<std::string> signs_of_partial_run(const Capture& run, const Capture& other) {
  std::vector<std::string> signs;
  if (const int64_t status = run.info.exit_status.value_or(0); status != 0) {
    signs.push_back(fmt::format("the program ended with status {}", status));
  } else if (run.info.end_signal) {
    signs.push_back(fmt::format("signal {} asked the program to end", *run.info.end_signal));
  }
  if (const size_t ranks = count_ranks(run), others = count_ranks(other); ranks > 0 && ranks < others)
    signs.push_back(fmt::format("it has {} of the other run's {} ranks", ranks, others));
  for (const auto& [counter, count] : run.lost) {
    if (may_cost_gpu_work(counter, !run.windows.empty())) signs.push_back(describe_loss(counter, count));
  }
  return signs;
}

}  // namespace gpudiag
