#include "analysis/steps/long_windows.h"

#include <algorithm>

namespace gpudiag {
namespace {

constexpr int64_t kFewestSteps = 3;
// Faster steps have missed something that recurs. Slower ones are of another phase, or timing changed them.
constexpr double kLeastSlowdown = -0.2;
constexpr double kMostSlowdown = 1;

struct Launching {
  double launches = 0;
  int64_t time_ns = 0;
};

// The first half of the launches is left out with the start-up.
Launching usual_launching(const Capture& capture, ProcessId process) {
  std::vector<LaunchCount> counts;
  std::ranges::copy_if(capture.launch_counts, std::back_inserter(counts), [&](const LaunchCount& count) {
    return count.process == process && count.launches > 0;
  });
  if (counts.empty()) return {};
  std::ranges::sort(counts, std::greater(), &LaunchCount::start_ns);
  // The launches may have ended early in the last.
  if (counts.size() > 2) counts.erase(counts.begin());
  double all = 0, later = 0;
  for (const LaunchCount& count : counts) all += static_cast<double>(count.launches);
  int64_t start_ns = 0;
  for (auto count = counts.begin(); count != counts.end() && 2 * later < all; ++count) {
    later += static_cast<double>(count->launches);
    start_ns = count->start_ns;
  }
  return {later, counts.front().end_ns - start_ns};
}

}  // namespace

std::vector<LongWindow> find_long_windows(const Capture& capture, ProcessId process, const Filter& filter) {
  std::vector<TracedWindow> windows;
  std::ranges::copy_if(capture.windows, std::back_inserter(windows),
                       [&](const TracedWindow& window) { return window.process == process; });
  std::ranges::sort(windows, {}, &TracedWindow::start_ns);
  std::vector<LongWindow> found(windows.size(), {process, {kMaxTimeNs, -kMaxTimeNs}});
  for (const Call& call : capture.calls) {
    const auto next = std::ranges::upper_bound(windows, call.start_ns, {}, &TracedWindow::start_ns);
    if (next == windows.begin() || capture.threads[call.thread].process != process) continue;
    LongWindow& window = found[next - windows.begin() - 1];
    window.time = {std::min(window.time.start_ns, call.start_ns),
                   std::max(window.time.end_ns, call.start_ns)};
  }
  std::vector<LongWindow> wanted;
  for (size_t i = windows.size(); i-- > 0;) {
    if (windows[i].is_long && found[i].time.length_ns() > 0 && filter.touches(found[i].time))
      wanted.push_back(found[i]);
  }
  return wanted;
}

bool compare_with_run(const Capture& sample, const Steady& steady, int64_t queue_ns, LongWindow& window) {
  double launches = 0;
  for (const Step& step : steady.steps) launches += step.role == StepRole::kSteady ? step.kernels : 0;
  const Launching usual = usual_launching(sample, window.process);
  if (steady.count < kFewestSteps || launches == 0 || usual.time_ns <= 0) return false;
  const double at_this_pace_ns = usual.launches * static_cast<double>(steady.wall.span_ns) / launches;
  // The counts are the host's, which gains or loses as much on the GPU as the queue holds.
  const double excess_ns = at_this_pace_ns - static_cast<double>(usual.time_ns);
  const auto slack_ns = static_cast<double>(std::max<int64_t>(queue_ns, 0));
  window.slowdown =
      (excess_ns - std::clamp(excess_ns, -slack_ns, slack_ns)) / static_cast<double>(usual.time_ns);
  return window.slowdown >= kLeastSlowdown && window.slowdown <= kMostSlowdown;
}

Capture capture_of(const Capture& sample, const LongWindow& window) {
  Capture part = sample;
  part.windows.clear();
  part.launch_counts.clear();
  const auto outside = [&](int64_t time_ns) {
    return time_ns < window.time.start_ns || time_ns > window.time.end_ns;
  };
  std::erase_if(part.calls, [&](const Call& call) {
    return part.threads[call.thread].process != window.process || outside(call.start_ns);
  });
  if (part.calls.empty()) return part;

  // A sample numbers its calls window by window.
  const auto [first, last] = std::ranges::minmax(part.calls, {}, &Call::correlation);
  const auto is_other = [&, from = first.correlation, to = last.correlation](ProcessId process,
                                                                             Correlation id) {
    return process != window.process || id < from || id > to;
  };
  const auto in_other_call = [&](const auto& record) {
    return is_other(part.streams[record.stream].process, record.correlation);
  };
  Interval busy{kMaxTimeNs, -kMaxTimeNs};
  const auto keep_work = [&](auto& records) {
    std::erase_if(records, in_other_call);
    for (const auto& work : records)
      busy = {std::min(busy.start_ns, work.start_ns), std::max(busy.end_ns, work.end_ns)};
  };
  keep_work(part.kernels);
  keep_work(part.copies);
  keep_work(part.memsets);
  std::erase_if(part.event_records, in_other_call);
  std::erase_if(part.syncs, [&](const Sync& sync) { return is_other(sync.process, sync.correlation); });
  std::erase_if(part.untraced, [&](const UntracedWork& work) { return outside(work.start_ns); });
  // Beyond its work, the link carries copies that were not traced.
  std::erase_if(part.link_samples, [&](const LinkSample& link) {
    return link.start_ns < busy.start_ns || link.end_ns > busy.end_ns;
  });
  return part;
}

}  // namespace gpudiag
