// The spool's records of a sampled run, which become the same records as those of a traced one.
// In such a spool, "CUPTI's clock" is the monotonic one.
#include <algorithm>

#include "base/clock.h"
#include "record/spool_decoder.h"

namespace gpudiag {

bool SpoolDecoder::add(const wire::TimedCall& record, std::string_view text) {
  constexpr size_t kMostInWindow = 100'000;
  TimedCall call{record, std::string(text)};
  const bool timed =
      !call.issues_work() || (from_monotonic(record.gpu_before_ns) && from_monotonic(record.gpu_after_ns) &&
                              record.gpu_before_ns != 0 && record.gpu_after_ns >= record.gpu_before_ns);
  if (!timed || !from_monotonic(record.start_ns) || !from_monotonic(record.end_ns) ||
      record.end_ns < record.start_ns || record.kind > wire::TimedKind::kAllocation ||
      timed_calls_.size() >= kMostInWindow)
    return false;
  if (call.issues_work()) {
    const Device& gpu = capture_.devices[device(record.device)];
    call.gpu_threads = std::min<int64_t>(gpu.sm_count.value_or(0), INT32_MAX) *
                       std::min<int64_t>(gpu.threads_per_sm.value_or(0), INT32_MAX);
  }
  timed_calls_.push_back(std::move(call));
  return true;
}

bool SpoolDecoder::add(const wire::Window& record, std::string_view /*text*/) {
  std::vector<TimedCall> calls = std::exchange(timed_calls_, {});
  const std::optional<int64_t> start_ns = from_monotonic(record.start_ns);
  const std::optional<int64_t> end_ns = from_monotonic(record.end_ns);
  if (!start_ns || !end_ns || *end_ns < *start_ns) return false;
  // Until there is work, windows cost nothing and so come more often. They would outweigh the rest.
  if (streams_.empty() && std::ranges::none_of(calls, &TimedCall::issues_work)) return true;
  capture_.windows.push_back({*start_ns, *end_ns, process_, record.waiting != 0, record.is_long != 0});
  estimate_work_times(calls);
  bool valid = true;
  for (const TimedCall& call : calls) valid = add_timed(call) && valid;
  return valid;
}

bool SpoolDecoder::add(const wire::SampleState& record, std::string_view /*text*/) {
  sample_state_ = record;
  return true;
}

Tempo SpoolDecoder::tempo() const {
  if (ended_) return Tempo::kUsual;
  if (sample_state_.long_window_end_ns > monotonic_ns()) return Tempo::kHurried;
  return sample_state_.back_to_back != 0 ? Tempo::kEased : Tempo::kUsual;
}

bool SpoolDecoder::add(const wire::LaunchCount& record, std::string_view /*text*/) {
  const std::optional<int64_t> start_ns = from_monotonic(record.start_ns);
  const std::optional<int64_t> end_ns = from_monotonic(record.end_ns);
  if (!start_ns || !end_ns || *end_ns < *start_ns || record.launches < 0) return false;
  capture_.launch_counts.push_back({*start_ns, *end_ns, process_, record.launches});
  return true;
}

bool SpoolDecoder::add_timed(const TimedCall& call) {
  const wire::TimedCall& record = call.record;
  const Correlation correlation = ++timed_call_count_;
  const size_t space = std::min(call.text.find(' '), call.text.size());
  const auto name_id = [&](std::string text) {
    const auto [entry, added] = timed_names_.try_emplace(std::move(text), timed_names_.size());
    if (added) names_[entry->second] = {entry->first};
    return entry->second;
  };
  if (!add(wire::Call{record.start_ns, record.end_ns, record.tid, correlation,
                      name_id(call.text.substr(0, space))},
           ""))
    return false;

  wire::Work work{call.work_start_ns, call.work_end_ns, record.device,
                  record.context,     record.stream,    correlation};
  if (UntracedWork busy; call.issues_work() && record.behind_untraced != 0 &&
                         convert_interval(record.start_ns, call.work_start_ns, busy)) {
    busy.stream = stream(record.context, record.stream);
    capture_.untraced.push_back(busy);
  }
  switch (record.kind) {
    case wire::TimedKind::kGraph:
      work.graph = 1;
      work.name = name_id("(graph replay)");
      return add(wire::Kernel{work}, "");
    case wire::TimedKind::kKernel:
      work.name = name_id(call.text.substr(std::min(space + 1, call.text.size())));
      return add(wire::Kernel{work,
                              0,
                              0,
                              {record.grid[0], record.grid[1], record.grid[2]},
                              {record.block[0], record.block[1], record.block[2]}},
                 "");
    case wire::TimedKind::kCopy:
      return add(wire::Copy{work, record.bytes, record.copy_kind, record.source, record.destination}, "");
    case wire::TimedKind::kMemset:
      return add(wire::Memset{work, record.bytes}, "");
    case wire::TimedKind::kEventRecord:
      return add(wire::EventRecord{record.context, record.stream, correlation, record.event}, "");
    case wire::TimedKind::kStreamWait:
      return add(wire::Sync{record.start_ns, record.end_ns, record.context, record.stream, correlation,
                            record.event, wire::Sync::kStreamWaitEvent},
                 "");
    case wire::TimedKind::kHostWait:
    case wire::TimedKind::kAllocation:
      break;
  }
  return true;
}

}  // namespace gpudiag
