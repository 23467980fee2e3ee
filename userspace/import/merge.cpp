#include "import/merge.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "import/timeline.h"
#include "model/fields.h"

namespace gpudiag {
namespace {

// Where the entries of one part land in the merged capture.
struct Renumbering {
  std::vector<StringId> strings;
  uint32_t processes = 0, threads = 0, devices = 0, streams = 0, shapes = 0;

  uint32_t operator()(uint32_t id, Role role) const {
    switch (role) {
      case Role::kValue:
      case Role::kTime:
      case Role::kOptionalTime:
        return id;
      case Role::kString:
        return strings[id];
      case Role::kProcess:
        return id + processes;
      case Role::kThread:
      case Role::kOptionalThread:
        return id == kNoId ? id : id + threads;
      case Role::kDevice:
      case Role::kOptionalDevice:
        return id == kNoId ? id : id + devices;
      case Role::kStream:
      case Role::kOptionalStream:
        return id == kNoId ? id : id + streams;
      case Role::kShape:
        return id + shapes;
    }
    return id;
  }
};

void append_part(Capture& whole, Capture part) {
  const auto size = [](const auto& table) { return static_cast<uint32_t>(table.size()); };
  Renumbering renumber{{},
                       size(whole.processes),
                       size(whole.threads),
                       size(whole.devices),
                       size(whole.streams),
                       size(whole.shapes)};
  for (StringId id = 0; id < part.strings.size(); ++id)
    renumber.strings.push_back(whole.strings.intern(part.strings[id]));

  const auto append = [&]<typename Record>(const char*, std::vector<Record>& records) {
    for (Record& record : records) {
      visit_fields(record, [&]<typename T>(const char*, T& value, Role role) {
        if constexpr (std::is_same_v<T, uint32_t>) value = renumber(value, role);
      });
    }
    const auto extend = [&]<typename Other>(const char*, std::vector<Other>& target) {
      if constexpr (std::is_same_v<Other, Record>)
        target.insert(target.end(), records.begin(), records.end());
    };
    visit_entity_tables(whole, extend);
    visit_record_tables(whole, extend);
  };
  visit_entity_tables(part, append);
  visit_record_tables(part, append);
  for (const auto& [counter, count] : part.lost) whole.count_lost(counter, count);
  for (Note& note : part.notes) whole.add_note(std::move(note));
}

// The origin of each part on a clock that all have; 0 where one lacks it.
std::vector<int64_t> origins_of(const std::vector<NamedCapture>& parts) {
  const std::optional<BootClock>& first = parts[0].boot_clock;
  std::vector<int64_t> origins;
  for (const NamedCapture& part : parts) {
    const std::optional<BootClock>& own = part.boot_clock;
    origins.push_back(!first                                  ? part.capture.info.origin_utc_ns.value_or(0)
                      : own && own->machine == first->machine ? own->origin_ns
                                                              : 0);
  }
  return origins;
}

// The earliest origin, if every part has one and all their records fit on a clock that starts there.
std::optional<int64_t> common_origin(const std::vector<NamedCapture>& parts,
                                     const std::vector<int64_t>& origins,
                                     const std::vector<TimeSpan>& spans) {
  const int64_t origin = std::ranges::min(origins);
  if (origin <= 0) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    const CaptureInfo& info = parts[i].capture.info;
    const int64_t last_ns = std::max({spans[i].last_ns, info.start_ns.value_or(0), info.end_ns.value_or(0)});
    if (origins[i] - origin >= kMaxTimeNs - last_ns) return std::nullopt;
  }
  return origin;
}

void align_clocks(std::vector<NamedCapture>& parts, Capture& whole) {
  std::vector<TimeSpan> spans;
  spans.reserve(parts.size());
  for (const NamedCapture& part : parts) spans.push_back(time_span_of(part.capture).value_or(TimeSpan{}));
  const std::vector<int64_t> origins = origins_of(parts);
  const std::optional<int64_t> origin = common_origin(parts, origins, spans);
  TimeSpan shared{INT64_MIN, INT64_MAX};
  for (size_t i = 0; i < parts.size(); ++i) {
    Capture& capture = parts[i].capture;
    const int64_t delta_ns = origin ? origins[i] - *origin : -spans[i].first_ns;
    if (!origin) capture.info.start_ns = capture.info.end_ns = std::nullopt;
    shift_times(capture, delta_ns);
    shared = {std::max(shared.first_ns, spans[i].first_ns + delta_ns),
              std::min(shared.last_ns, spans[i].last_ns + delta_ns)};
  }
  if (!parts[0].boot_clock) whole.info.origin_utc_ns = origin;
  if (!origin) {
    whole.add_note({"The files have no wall clock in common, so their first records were lined up",
                    "compare durations across files, not moments"});
  } else if (shared.first_ns > shared.last_ns) {
    whole.add_note({"The files do not all overlap in time: they are separate runs, or their clocks disagree",
                    "to compare two runs, use gpudiag diff"});
  }
}

void merge_info(const std::vector<NamedCapture>& parts, CaptureInfo& whole) {
  std::set<std::string> producers;
  whole.command = parts[0].capture.info.command;
  whole.start_ns = parts[0].capture.info.start_ns;
  whole.end_ns = parts[0].capture.info.end_ns;
  for (const NamedCapture& part : parts) {
    const CaptureInfo& info = part.capture.info;
    producers.insert(info.producer);
    if (info.command != whole.command) whole.command.clear();
    // An empty optional is the smaller one, so one unknown start makes the whole unknown.
    whole.start_ns = std::min(whole.start_ns, info.start_ns);
    whole.end_ns = whole.end_ns && info.end_ns ? std::max(whole.end_ns, info.end_ns) : std::nullopt;
    if (info.exit_status && whole.exit_status.value_or(0) == 0) whole.exit_status = info.exit_status;
    if (!whole.end_signal) whole.end_signal = info.end_signal;
  }
  whole.producer = join({producers.begin(), producers.end()}, ", ");
}

// Ranks often write files of one name into folders of their own.
void name_sources(std::vector<NamedCapture>& parts) {
  std::set<std::string> names;
  for (const NamedCapture& part : parts) names.insert(file_name_of(part.path));
  for (NamedCapture& part : parts) {
    const std::string name = file_name_of(part.path);
    for (Process& process : part.capture.processes) {
      if (process.source.empty() || process.source == name)
        process.source = names.size() == parts.size() ? name : part.path;
    }
  }
}

}  // namespace

Capture merge_captures(std::vector<NamedCapture> parts) {
  Capture whole;
  name_sources(parts);
  align_clocks(parts, whole);
  merge_info(parts, whole.info);
  for (NamedCapture& part : parts) append_part(whole, std::move(part.capture));
  return whole;
}

}  // namespace gpudiag
