#include "health/sightings.h"

#include <algorithm>

#include "machine/load.h"
#include "machine/watched_links.h"

namespace gpudiag {

std::optional<Sighting> sight_in(const Boot& boot, PciAddress gpu, const GpuCondition& holds) {
  const auto readings = readings_between(boot, gpu, INT64_MIN, INT64_MAX);
  Sighting sighting{gpu, &boot};
  const GpuReading* last = nullptr;
  for (const GpuReading& reading : readings) {
    if (!holds(&boot, reading)) continue;
    if (last == nullptr) sighting.first = reading;
    last = &reading;
    sighting.total_ns += reading.end_ns - reading.start_ns;
    if (sighting.spells.empty() || sighting.spells.back().last_ns < reading.start_ns)
      sighting.spells.push_back({reading.start_ns, 0, 1});
    sighting.spells.back().last_ns = reading.end_ns;
  }
  if (last == nullptr) return std::nullopt;
  const bool at_the_end = last->end_ns == readings.back().end_ns;
  if (!at_the_end && sighting.total_ns < beyond_one_sample(boot, kNoticeableNs)) return std::nullopt;
  sighting.last = *last;
  sighting.is_past = !at_the_end || boot.age > 0;
  return sighting;
}

std::optional<Sighting> sight_at_look(const History& history, PciAddress gpu, const GpuCondition& holds) {
  GpuReading look = reading_of(load_at_look(history, gpu), kSecond);
  look.load = load_of(history, gpu);
  if (!holds(nullptr, look)) return std::nullopt;
  for (const Boot& boot : history.boots) {
    // A log's copy of sysfs is no look of its own.
    if (boot.readings.contains(gpu) && !look.busy_percent) return std::nullopt;
    if (boot.age == 0 && sight_in(boot, gpu, holds)) return std::nullopt;
  }
  return Sighting{.gpu = gpu, .last = std::move(look)};
}

std::vector<Sighting> find_sightings(const History& history, PciAddress gpu, const GpuCondition& holds) {
  std::vector<Sighting> sightings;
  for (const Boot& boot : history.boots) {
    if (auto sighting = sight_in(boot, gpu, holds)) sightings.push_back(*std::move(sighting));
  }
  if (auto sighting = sight_at_look(history, gpu, holds)) sightings.push_back(*std::move(sighting));
  return sightings;
}

bool is_at_a_desk(const History& history, const Path& path, const GpuReading& reading) {
  const PciDevice* device = history.find(path.device);
  return path.tunnelled || reading.drives_display == true ||
         (device != nullptr && device->vendor_id != kVendorNvidia) ||
         std::ranges::any_of(history.devices,
                             [](const auto& other) { return !other.second.displays.empty(); });
}

void back_up(Examination& exam, const Sighting& sighting, const std::string& event_text,
             const std::function<std::string(const GpuReading&)>& describe,
             std::initializer_list<PciFact> facts, OpenFinding& finding) {
  if (sighting.boot == nullptr) {
    for (const PciFact fact : facts) finding.cite(exam.history.find(sighting.gpu), fact);
    if (finding.evidence.empty()) finding.evidence.push_back({.text = describe(sighting.last)});
    return;
  }
  const Boot& boot = *sighting.boot;
  if (sighting.total_ns >= beyond_one_sample(boot, 0))
    finding.summary += fmt::format(" That came to {}.", format_long_duration(sighting.total_ns));
  const Evidence last{boot.source, sighting.last.line, describe(sighting.last)};
  finding.boot = &boot;
  finding.add(exam.derive(boot, {.kind = EventKind::kSlowedDown, .device = sighting.gpu, .text = event_text},
                          sighting.spells, {boot.source, sighting.first.line, describe(sighting.first)},
                          last));
  finding.cite(last);
}

}  // namespace gpudiag
