#include "analysis/launch/gpu_activity.h"

#include <cmath>

#include "analysis/ordered.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// A block on at least half of the SMs. Registers and shared memory can make one block fill its SM.
bool can_fill(const Device& device, const KernelShape& shape) {
  const double blocks = static_cast<double>(shape.grid_x) * shape.grid_y * shape.grid_z;
  constexpr int64_t kSmallGpuSms = 16;
  return blocks == 0 || 2 * blocks >= static_cast<double>(device.sm_count.value_or(kSmallGpuSms));
}

// The driver rounds a process's use to whole percent, and leaves out the switches, which can take twice as
// long as a desktop's frame.
double most_taken_by(int64_t sm_percent) { return 3 * (static_cast<double>(sm_percent) + 0.5) / 100; }

// A process that has just begun reads low, so a single reading sets no limit, unless it is as low as a
// desktop's.
bool may_have_just_begun(const GpuUser& user, int64_t readings) {
  constexpr int64_t kAboveDesktopPercent = 10;
  return readings == 1 && user.start_ns == user.end_ns && user.sm_percent >= kAboveDesktopPercent;
}

}  // namespace

GpuActivity::GpuActivity(const Schedule& schedule, DeviceId device) {
  const Capture& capture = schedule.capture();
  std::map<ProcessId, std::vector<StreamId>> streams;
  for (const StreamId id : schedule.records().on(device).streams) {
    if (!schedule.work_in(id).empty()) streams[capture.streams[id].process].push_back(id);
  }
  const auto running = [&](const std::vector<StreamId>& ids, bool only_large) {
    size_t most = 0;
    for (const StreamId id : ids) most += schedule.work_in(id).size();
    std::vector<Interval> intervals;
    intervals.reserve(most);
    for (const StreamId id : ids) {
      for (const Work& work : schedule.work_in(id)) {
        const bool counts = work.kind == WorkKind::kGraphRun ||
                            (work.kind == WorkKind::kKernel &&
                             (!only_large || can_fill(capture.devices[device],
                                                      capture.shapes[capture.kernels[work.record].shape])));
        if (counts) intervals.push_back({work.start_ns, work.end_ns});
      }
    }
    return IntervalSet(std::move(intervals));
  };
  std::map<ProcessId, IntervalSet> held;
  for (const auto& [process, ids] : streams) {
    if (ids.size() > 1) filled_[process] = running(ids, true);
    if (streams.size() > 1) held[process] = running(ids, false);
  }
  find_holders(held);
  find_sharers(schedule.records().on(device));
}

void GpuActivity::find_holders(const std::map<ProcessId, IntervalSet>& running) {
  struct Edge {
    int64_t time_ns;
    ProcessId process;
    int32_t change;
  };
  size_t count = 0;
  for (const auto& [process, times] : running) count += 2 * times.intervals().size();
  std::vector<Edge> edges;
  edges.reserve(count);
  for (const auto& [process, times] : running) {
    for (const Interval time : times.intervals())
      edges.insert(edges.end(), {{time.start_ns, process, 1}, {time.end_ns, process, -1}});
  }
  sort_mostly_sorted(edges.begin(), edges.end(),
                     [](const Edge& a, const Edge& b) { return a.time_ns < b.time_ns; });
  int64_t holders = 0;
  ProcessId all_xored = 0;  // Which is the holder, while there is one.
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    holders += edges[i].change;
    all_xored ^= edges[i].process;
    const Interval until_next{edges[i].time_ns, edges[i + 1].time_ns};
    if (holders > 0) held_.append(until_next);
    if (holders == 1) held_alone_[all_xored].append(until_next);
  }
}

void GpuActivity::find_sharers(const DeviceRecords& records) {
  // The driver averages a process's use over up to a second, and gives no figure for short spells.
  std::map<int64_t, int64_t> most_percent, readings;
  for (const GpuUser* user : records.gpu_users) {
    if (user->own.value_or(true) || !user->sm_percent) continue;
    most_percent[user->pid] = std::max(most_percent[user->pid], *user->sm_percent);
    ++readings[user->pid];
  }
  std::vector<Interval> shared, heavily_shared;
  std::map<int64_t, double> light_shares;
  for (const GpuUser* user : records.gpu_users) {
    if (user->own.value_or(true)) continue;
    const int64_t percent = user->sm_percent.value_or(most_percent[user->pid]);
    if (percent <= 0) continue;
    shared.push_back({user->start_ns - kSecond, user->end_ns + kSecond});
    if (most_taken_by(percent) >= 1) {
      heavily_shared.push_back(shared.back());
    } else if (may_have_just_begun(*user, readings[user->pid])) {
      light_shares[user->pid] = INFINITY;
    } else {
      light_shares[user->pid] = std::max(light_shares[user->pid], most_taken_by(percent));
    }
  }
  shared_ = IntervalSet(std::move(shared));
  heavily_shared_ = IntervalSet(std::move(heavily_shared));
  for (const auto& [pid, share] : light_shares) light_share_ += share;
}

int64_t GpuActivity::filled_ns(ProcessId process, Interval interval) const {
  const auto found = filled_.find(process);
  return found != filled_.end() ? found->second.overlap_ns(interval) : 0;
}

int64_t GpuActivity::held_by_recorded_process_ns(ProcessId process, Interval interval) const {
  const auto own = held_alone_.find(process);
  return held_.overlap_ns(interval) - (own != held_alone_.end() ? own->second.overlap_ns(interval) : 0);
}

}  // namespace gpudiag
