#include "analysis/steps/marks.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"

namespace gpudiag {
namespace {

// Also sorts them.
void keep_outermost(std::vector<Interval>& ranges) {
  std::ranges::sort(ranges, {}, [](Interval range) { return std::pair(range.start_ns, -range.end_ns); });
  int64_t until_ns = kNoTime;
  std::erase_if(ranges, [&](Interval range) {
    return range.end_ns <= std::exchange(until_ns, std::max(until_ns, range.end_ns));
  });
}

// The ranges that may mark steps, by their names without numbers. One within another of its name is left out.
std::map<std::string, std::vector<Interval>> marking_ranges(const Capture& capture,
                                                            const ProcessRecords& process) {
  std::map<std::string, std::vector<Interval>> by_name;
  std::map<StringId, std::vector<Interval>*> lists;
  std::map<StringId, int64_t> uses;
  for (const Range* range : process.ranges) ++uses[range->name];
  for (const Range* range : process.ranges) {
    const auto [entry, added] = lists.try_emplace(range->name, nullptr);
    if (std::string name = added ? capture.strings[range->name] : "";
        contains_any(lower_case(name), {"step", "iteration"})) {
      // A number that comes again and again counts stages, as in "Step 2: solve", and not steps.
      constexpr int64_t kMostEpochs = 5;
      const bool counts_stages = uses[range->name] > kMostEpochs && !name.starts_with("ProfilerStep");
      if (!counts_stages) std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
      entry->second = &by_name[name.substr(0, name.find_last_not_of(" #_:=-") + 1)];
    }
    if (entry->second != nullptr) entry->second->push_back({range->start_ns, range->end_ns});
  }
  for (auto& [name, ranges] : by_name) keep_outermost(ranges);
  return by_name;
}

// What happens between two ranges belongs to the first, so that no time is lost.
std::vector<Interval> from_start_to_start(std::vector<Interval> ranges) {
  for (size_t i = 1; i < ranges.size(); ++i) ranges[i - 1].end_ns = ranges[i].start_ns;
  return ranges;
}

std::vector<Interval> from_end_to_end(std::vector<Interval> ranges, int64_t first_ns) {
  for (size_t i = 0; i < ranges.size(); ++i) ranges[i].start_ns = i > 0 ? ranges[i - 1].end_ns : first_ns;
  return ranges;
}

// Where most ranges hold only other GPUs' work: those around each of `issued_ns`, and the first and last.
std::vector<Interval> ranges_around(const std::vector<Interval>& ranges, std::span<const int64_t> issued_ns) {
  if (ranges.size() <= 4 * issued_ns.size()) return ranges;
  std::vector<Interval> kept = {ranges.front()};
  auto rest = ranges.begin() + 1;
  for (const int64_t time_ns : issued_ns) {
    const auto next = std::ranges::upper_bound(ranges, time_ns, {}, &Interval::start_ns);
    for (rest += std::max<std::ptrdiff_t>(next - rest - 2, 0); rest <= next && rest != ranges.end(); ++rest)
      kept.push_back(*rest);
  }
  if (rest != ranges.end()) kept.push_back(ranges.back());
  return kept;
}

}  // namespace

MarkingRanges::MarkingRanges(const Capture& capture, const ProcessRecords& process)
    : by_name_(marking_ranges(capture, process)) {
  for (const Range* range : process.ranges) {
    if (capture.strings[range->name].starts_with("enumerate(DataLoader)"))
      batches_.push_back({range->start_ns, kMaxTimeNs});
  }
  std::ranges::sort(batches_, {}, &Interval::start_ns);
  for (const HostSpan* span : process.modules) modules_.push_back({span->start_ns, span->end_ns});
  keep_outermost(modules_);
}

bool MarkingRanges::within_one_module(Interval time) const {
  const auto later = std::ranges::upper_bound(modules_, time.start_ns, {}, &Interval::start_ns);
  return later != modules_.begin() && later[-1].end_ns >= time.end_ns;
}

StepMarks MarkingRanges::step_marks(std::span<const int64_t> issued_ns) const {
  const auto issued_in = [&](Interval time) {
    return std::ranges::lower_bound(issued_ns, time.end_ns) -
           std::ranges::lower_bound(issued_ns, time.start_ns);
  };
  StepMarks best;
  std::pair<int, std::ptrdiff_t> best_fit;
  for (const auto& [name, all] : by_name_) {
    const std::vector<Interval> ranges = ranges_around(all, issued_ns);
    const int rank = name == "ProfilerStep" ? 3 : name.starts_with("Optimizer.step") ? 2 : 1;
    std::vector<Interval> steps =
        rank == 2 ? from_end_to_end(ranges, issued_ns.front()) : from_start_to_start(ranges);
    std::ptrdiff_t inside = 0;
    for (const Interval range : ranges) inside += issued_in(range);
    const std::ptrdiff_t covered = issued_in({steps.front().start_ns, steps.back().end_ns});
    // A name alone is a weak sign, so such ranges must also hold most of the work.
    const bool fits = rank == 3   ? covered > 0
                      : rank == 2 ? 4 * covered >= std::ssize(issued_ns)
                                  : ranges.size() > 1 && 2 * inside >= std::ssize(issued_ns);
    if (!fits || std::pair(rank, inside) <= best_fit) continue;
    best_fit = {rank, inside};
    best = {name, std::move(steps), rank == 2};
  }
  return best;
}

StepMarks MarkingRanges::batch_marks(std::span<const int64_t> issued_ns) const {
  return {"the DataLoader", from_start_to_start(ranges_around(batches_, issued_ns))};
}

}  // namespace gpudiag
