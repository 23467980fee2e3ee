// Where a condition of a GPU shows: in the readings of a boot that was watched, or in one look at the
// machine.
#pragma once

#include <functional>

#include "base/units.h"
#include "health/examination.h"

namespace gpudiag {

// A condition that is over, and was briefer in all, cost nothing that a user would notice.
constexpr int64_t kNoticeableNs = 10 * kSecond;

struct Sighting {
  PciAddress gpu;
  const Boot* boot = nullptr;  // Null for a look, which has only `last`.
  GpuReading first;
  GpuReading last;
  std::vector<Burst> spells;
  int64_t total_ns = 0;
  bool is_past = false;
};

// The boot is null for a look.
using GpuCondition = std::function<bool(const Boot*, const GpuReading&)>;

std::optional<Sighting> sight_in(const Boot& boot, PciAddress gpu, const GpuCondition& holds);

// Nothing if the present boot's readings show it already.
std::optional<Sighting> sight_at_look(const History& history, PciAddress gpu, const GpuCondition& holds);

// One for each boot that shows it, and then the look's.
std::vector<Sighting> find_sightings(const History& history, PciAddress gpu, const GpuCondition& holds);

// NVIDIA's GPUs in servers have full memory and lowered power limits on purpose.
bool is_at_a_desk(const History& history, const Path& path, const GpuReading& reading);

// Gives the finding its times and evidence. A log is quoted in the words of `describe`, and a look by
// `facts`.
void back_up(Examination& exam, const Sighting& sighting, const std::string& event_text,
             const std::function<std::string(const GpuReading&)>& describe,
             std::initializer_list<PciFact> facts, OpenFinding& finding);

}  // namespace gpudiag
