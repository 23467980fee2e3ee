#include "analysis/steps/steps.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/launch/causes.h"
#include "analysis/ordered.h"
#include "analysis/steps/cuts.h"
#include "analysis/steps/marks.h"
#include "analysis/steps/phases.h"
#include "base/units.h"

namespace gpudiag {
namespace {

class StepFinder {
 public:
  StepFinder(const Schedule& schedule, const Selection& selection, const MarkingRanges& ranges,
             DeviceId device, ProcessId process)
      : schedule_(schedule),
        capture_(schedule.capture()),
        selection_(selection),
        ranges_(ranges),
        steps_{device, process} {
    order_work();
  }

  Steps find() && {
    if (steps_.work.empty()) return std::move(steps_);
    // The windows of a sampled recording cut every step.
    steps_.repeats = capture_.windows.empty() && (take_marks(marks()) || take_unmarked());
    if (!steps_.repeats) add_run_without_start_up();
    return std::move(steps_);
  }

 private:
  // Work whose call is unknown was issued no later than the next in its stream, and before tracing began if
  // all those ahead of it were.
  void order_work() {
    const int64_t tracing_ns = schedule_.records().tracing_began_ns();
    std::vector<std::pair<int64_t, const Work*>> issued;
    for (const StreamId id : schedule_.records().streams(steps_.process, steps_.device)) {
      const size_t first = issued.size();
      for (const Work& work : schedule_.work_in(id)) {
        if (selection_.covers(work))
          issued.emplace_back(work.call != kNoId ? capture_.calls[work.call].start_ns : work.start_ns, &work);
      }
      for (size_t i = issued.size(); i > first + 1; --i) {
        if (issued[i - 2].second->call == kNoId)
          issued[i - 2].first = std::min(issued[i - 2].first, issued[i - 1].first - 1);
      }
      const auto known = std::find_if(issued.begin() + static_cast<std::ptrdiff_t>(first), issued.end(),
                                      [](const auto& entry) { return entry.second->call != kNoId; });
      for (size_t i = first; known != issued.end() && &issued[i] != &*known; ++i)
        issued[i].first = std::min(issued[i].first, tracing_ns - 1);
    }
    sort_mostly_sorted(issued.begin(), issued.end(), [](const auto& a, const auto& b) {
      return std::pair(a.first, a.second->start_ns) < std::pair(b.first, b.second->start_ns);
    });
    steps_.issued_ns.reserve(issued.size());
    steps_.work.reserve(issued.size());
    for (const auto& [time_ns, work] : issued) {
      steps_.issued_ns.push_back(time_ns);
      steps_.work.push_back(work);
    }
  }

  // Each selected range is a step, unless there is only one: steps are then looked for within it.
  StepMarks marks() const {
    const std::span<const Interval> ranges = selection_.matching_ranges();
    if (ranges.size() > 1) return {selection_.filter().range, {ranges.begin(), ranges.end()}};
    return ranges_.step_marks(steps_.issued_ns);
  }

  static bool is_transfer(const Work& work) {
    return work.kind == WorkKind::kLinkCopy || work.is_collective();
  }

  // When the step after next first finished computing. A transfer that outlasts that runs in the background.
  int64_t horizon_of(size_t first, size_t end) const {
    const size_t length = end - first;
    for (size_t i = end + length; i < std::min(end + 2 * length, steps_.work.size()); ++i) {
      if (!is_transfer(*steps_.work[i])) return steps_.work[i]->end_ns;
    }
    return kMaxTimeNs;
  }

  void add_step(uint32_t first, uint32_t end, std::optional<int64_t> earliest_ns) {
    for (; passed_ < first; ++passed_)
      passed_until_ns_ = std::max(passed_until_ns_, steps_.work[passed_]->end_ns);
    Step step{{kMaxTimeNs, -kMaxTimeNs}, first, end};
    const int64_t horizon_ns = horizon_of(first, end);
    for (uint32_t i = first; i < end; ++i) {
      const Work& work = *steps_.work[i];
      step.time.start_ns = std::min(step.time.start_ns, work.start_ns);
      if (!is_transfer(work) || work.end_ns <= horizon_ns)
        step.time.end_ns = std::max(step.time.end_ns, work.end_ns);
      step.kernels += work.is_computation() ? 1 : 0;
    }
    const int64_t last_end_ns = steps_.all.empty() ? kNoTime : steps_.all.back().time.end_ns;
    const bool follows = !earliest_ns && !steps_.all.empty() && steps_.all.back().end == first;
    const int64_t ready_ns =
        std::max(passed_until_ns_, earliest_ns.value_or(first > 0 ? kNoTime : steps_.issued_ns[0]));
    step.time.start_ns =
        follows ? last_end_ns : std::max(last_end_ns, std::min(step.time.start_ns, ready_ns));
    step.time.end_ns = std::max(step.time.end_ns, step.time.start_ns);
    steps_.all.push_back(step);
  }

  void lay_out(std::span<const Cut> cuts, std::string marked_by = "") {
    steps_.all.clear();
    steps_.all.reserve(cuts.size());
    steps_.phases.clear();
    steps_.marked_by = std::move(marked_by);
    passed_ = 0;
    passed_until_ns_ = kNoTime;
    const int64_t from_ns = selection_.filter().from_ns.value_or(kNoTime);
    for (const Cut& cut : cuts)
      add_step(cut.first, cut.end, cut.earliest_ns ? std::max(cut.earliest_ns, {from_ns}) : std::nullopt);
  }

  bool take(std::span<const Cut> cuts, std::string marked_by = "") {
    lay_out(cuts, std::move(marked_by));
    if (!cuts.empty()) find_steady_steps(schedule_, steps_);
    return !cuts.empty();
  }

  bool take_marks(const StepMarks& marks) {
    std::vector<Cut> cuts = cuts_by_marks(steps_, marks.steps);
    if (cuts.size() != 1)
      return take(marks.at_ends ? with_unmarked_loops(schedule_, steps_, cuts) : cuts, marks.name);
    // No other step shows where this one would end and the next begin, so it is all of its range.
    lay_out(cuts, marks.name);
    const Interval mark =
        *std::ranges::upper_bound(marks.steps, steps_.issued_ns[cuts[0].end - 1], {}, &Interval::end_ns);
    const Filter& filter = selection_.filter();
    Interval& time = steps_.all.front().time;
    time = {std::min(time.start_ns, std::max(mark.start_ns, filter.from_ns.value_or(kNoTime))),
            std::max(time.end_ns, std::min(mark.end_ns, filter.to_ns.value_or(kMaxTimeNs)))};
    find_steady_steps(schedule_, steps_);
    return true;
  }

  bool take_unmarked() {
    const bool found =
        take(cuts_by_repeats(schedule_, steps_)) && steady_steps_matter() && !within_one_forward_pass();
    const StepMarks batches = ranges_.batch_marks(steps_.issued_ns);
    constexpr int64_t kFewSteps = 3;
    const bool too_coarse = found && steps_.phases.front().steps <= kFewSteps &&
                            static_cast<int64_t>(ranges_.batches()) > kFewSteps * steps_.phases.front().steps;
    if (found && !too_coarse && !much_is_between_steps()) return true;
    if (const std::vector<Cut> cuts = cuts_by_marks(steps_, batches.steps); cuts.size() > 1)
      return take(cuts, batches.name);
    // One break is no sign of a longer step.
    if (const std::vector<Cut> cuts = found ? cuts_at_breaks(steps_) : std::vector<Cut>(); cuts.size() > 2)
      return take(cuts);
    return found;
  }

  bool much_is_between_steps() const {
    const auto first = std::ranges::find(steps_.all, StepRole::kSteady, &Step::role);
    int64_t inside_ns = 0;
    for (auto step = first; step != steps_.all.end(); ++step) inside_ns += step->time.length_ns();
    return inside_ns < (steps_.all.back().time.end_ns - first->time.start_ns) / 5 * 4;
  }

  // A few like launches in a run that is mostly something else are not its steps.
  bool steady_steps_matter() const {
    double all_ns = 0, phase_ns = 0, steps_ns = 0, since_ns = 0;
    size_t phase_work = 0;
    const uint32_t first = std::ranges::find(steps_.all, 0, &Step::phase)->first;
    for (uint32_t i = 0; i < steps_.work.size(); ++i) {
      all_ns += static_cast<double>(steps_.work[i]->length_ns());
      since_ns += i >= first ? static_cast<double>(steps_.work[i]->length_ns()) : 0;
    }
    for (const Step& step : steps_.all) {
      phase_work += step.phase == 0 ? step.end - step.first : 0;
      for (uint32_t i = step.first; i < step.end; ++i) {
        steps_ns += i >= first ? static_cast<double>(steps_.work[i]->length_ns()) : 0;
        phase_ns += step.phase == 0 ? static_cast<double>(steps_.work[i]->length_ns()) : 0;
      }
    }
    return steps_.phases.front().steps > 1 && 2 * steps_ns >= since_ns &&
           (phase_ns >= all_ns / 5 || 2 * phase_work >= steps_.work.size());
  }

  // The layers of a model repeat too.
  bool within_one_forward_pass() const {
    return ranges_.within_one_module(
        {steps_.issued_ns[steps_.all.front().end - 1], steps_.issued_ns[steps_.all.back().first]});
  }

  // Start-up ends with the last long gap before the kernels have done a twentieth of their work.
  void add_run_without_start_up() {
    const std::vector<const Work*>& work = steps_.work;
    int64_t kernel_ns = 0, end_ns = kNoTime;
    for (const Work* piece : work) {
      kernel_ns = saturating_sum(kernel_ns, piece->kind != WorkKind::kLinkCopy ? piece->length_ns() : 0);
      end_ns = std::max(end_ns, piece->end_ns);
    }
    constexpr int64_t kShortestStartUpGapNs = 10 * kMillisecond;
    const int64_t long_ns = std::max((end_ns - steps_.issued_ns[0]) / 10, kShortestStartUpGapNs);
    uint32_t first = 0;
    int64_t done_ns = 0, until_ns = steps_.issued_ns[0],
            start_ns = std::min(steps_.issued_ns[0], work[0]->start_ns);
    for (uint32_t i = 0; i < work.size() && done_ns <= kernel_ns / 20 && capture_.windows.empty(); ++i) {
      if (work[i]->start_ns - until_ns > long_ns) std::tie(first, start_ns) = std::pair(i, work[i]->start_ns);
      until_ns = std::max(until_ns, work[i]->end_ns);
      done_ns += work[i]->kind != WorkKind::kLinkCopy ? work[i]->length_ns() : 0;
    }
    lay_out(std::array{Cut{first, static_cast<uint32_t>(work.size()), start_ns}});
  }

  const Schedule& schedule_;
  const Capture& capture_;
  const Selection& selection_;
  const MarkingRanges& ranges_;
  Steps steps_;

  // How much of Steps::work lies before the last step, and when it ended.
  uint32_t passed_ = 0;
  int64_t passed_until_ns_ = kNoTime;
};

}  // namespace

std::optional<StreamId> busiest_stream(const Schedule& schedule, const Selection& selection,
                                       const std::function<bool(const Stream&)>& counts) {
  const std::vector<Stream>& streams = schedule.capture().streams;
  std::map<std::pair<ProcessId, DeviceId>, int64_t> busy_ns;
  std::pair<int64_t, std::optional<StreamId>> busiest;
  for (StreamId id = 0; id < streams.size(); ++id) {
    if (!counts(streams[id])) continue;
    int64_t& total_ns = busy_ns[{streams[id].process, streams[id].device}];
    // A process that only copies is seldom the one of interest.
    for (const Work& work : schedule.work_in(id)) {
      if (selection.covers(work))
        total_ns = saturating_sum(total_ns, work.length_ns() / (work.is_computation() ? 1 : 4) + 1);
    }
    if (total_ns > busiest.first) busiest = {total_ns, id};
  }
  return busiest.second;
}

Steps find_steps(const Schedule& schedule, const Selection& selection, DeviceId device, ProcessId process) {
  const MarkingRanges ranges(schedule.capture(), schedule.records().of(process));
  return StepFinder(schedule, selection, ranges, device, process).find();
}

void visit_all_steps(const Schedule& schedule, const Selection& selection,
                     const std::function<void(const Steps&)>& visit) {
  const Capture& capture = schedule.capture();
  for (ProcessId process = 0; process < capture.processes.size(); ++process) {
    const ProcessRecords& records = schedule.records().of(process);
    std::set<DeviceId> devices;
    for (const StreamId stream : records.streams) devices.insert(capture.streams[stream].device);
    const MarkingRanges ranges(capture, records);
    for (const DeviceId device : devices)
      visit(StepFinder(schedule, selection, ranges, device, process).find());
  }
}

}  // namespace gpudiag
