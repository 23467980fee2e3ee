// A GPU that cuts its clocks because of heat or power.
#include <algorithm>

#include "base/text.h"
#include "health/rules/rules.h"
#include "health/sightings.h"
#include "machine/load.h"
#include "machine/pci_identity.h"
#include "machine/watched_links.h"

namespace gpudiag {

namespace when {

constexpr std::string_view kPower = "power";
}  // namespace when

namespace rule {

const FindingType kGpuHwSlowdown{
    .id = "gpu.hw-slowdown",
    .severity = Severity::kWarning,
    .side = Culprit::kGpu,
    .title = "The GPU has cut its clocks to protect itself",
    .past_title = "The GPU cut its clocks to protect itself",
    .raised_when = fmt::format("a hardware, thermal or power brake slowdown is active, or was for {} in all. "
                               "A sensor at its critical temperature counts as one.",
                               format_duration(kNoticeableNs)),
    .harmless_when =
        "the reason is `Idle` or `SW Power Cap`, or only a counter of past slowdowns is above zero. AMD's "
        "flag for the hot spot is often set on a cool card, and counts only near the limit.",
    .remedies = {{when::kHeat, "Clean the cooler, and check its fans and the air that reaches it",
                  "downtime"},
                 {when::kPower,
                  "Check the power supplies, their cables and the chassis firmware's power limit",
                  "downtime"},
                 {"",
                  "Lower the power limit meanwhile",
                  "a slower GPU",
                  "set the default limit again",
                  when::kBuiltIn,
                  {"sudo nvidia-smi -i NVIDIA_GPU -pl WATTS",
                   "echo SLOWER_MICROWATTS | sudo tee /sys/bus/pci/devices/DEVICE/hwmon/hwmon*/POWER_FILE"}},
                 remedy::kBmcLog},
    .ending = Ending::kQuiet};

constexpr int kLoweredLimitPercent = 90;
constexpr int kCutClockPercent = 80;

const FindingType kGpuPowerLimited{
    .id = "gpu.power-limited",
    .severity = Severity::kWarning,
    .side = Culprit::kGpu,
    .title = "A power limit holds the GPU's clock down",
    .past_title = "A power limit held the GPU's clock down",
    .raised_when =
        fmt::format("the working GPU is at its power limit, and its clock below {}% of the top. NVIDIA's are "
                    "judged only from a monitor's log, in an enclosure or on a machine with a display.",
                    kCutClockPercent),
    .harmless_when =
        fmt::format("the limit is at least {}% of the card's default, or that is not known. Most cards run "
                    "into their default limit at full load, which lowers the frame rate evenly.",
                    kLoweredLimitPercent),
    .remedies =
        {{"",
          "Unless the limit is deliberate, restore the default",
          "more heat and noise",
          "reboot",
          {},
          {"sudo nvidia-smi -i NVIDIA_GPU -pl DEFAULT_WATTS",
           "echo DEFAULT_MICROWATTS | sudo tee /sys/bus/pci/devices/DEVICE/hwmon/hwmon*/power1_cap"}}},
    .ending = Ending::kQuiet};

}  // namespace rule

namespace {

OpenFinding& raise_slowdown(Examination& exam, PciAddress gpu, bool brake, bool heat, bool past) {
  const char* summary = brake  ? (past ? "The machine asserted the power brake, so the GPU cut its clocks."
                                       : "The machine asserts the power brake, so the GPU has cut its clocks.")
                        : heat ? (past ? "The GPU was too hot, and cut its clocks."
                                       : "The GPU is too hot, and has cut its clocks.")
                               : (past ? "The GPU's hardware cut its clocks, because of heat or power."
                                       : "The GPU's hardware has cut its clocks, because of heat or power.");
  OpenFinding& finding = exam.raise(rule::kGpuHwSlowdown, gpu, summary);
  if (brake) finding.side = Culprit::kHost;
  if (brake || !heat) finding.circumstances.insert(when::kPower);
  if (heat || !brake) finding.circumstances.insert(when::kHeat);
  return finding;
}

bool is_protecting_itself(const Boot* /*boot*/, const GpuReading& reading) {
  return reading.too_hot || reading.power_brake || reading.hardware_slowdown;
}

std::string describe_slowdown(const GpuReading& reading) {
  std::string text = reading.power_brake ? "power brake slowdown"
                     : reading.too_hot   ? "thermal slowdown"
                                         : "hardware slowdown";
  if (reading.temperature_celsius) text += fmt::format(" at {} C", *reading.temperature_celsius);
  if (reading.hotspot_celsius) text += fmt::format(", with the hot spot at {} C", *reading.hotspot_celsius);
  return text;
}

void raise_sighted_slowdown(Examination& exam, const Sighting& sighting, bool brake, bool heat) {
  OpenFinding& finding = raise_slowdown(exam, sighting.gpu, brake, heat, sighting.is_past);
  back_up(exam, sighting, "the GPU cut its clocks", describe_slowdown, {}, finding);
  const PciDevice* device = exam.history.find(sighting.gpu);
  if (device == nullptr || device->vendor_id == kVendorNvidia || !sighting.last.power_limit_milliwatts)
    return;
  finding.values = {
      {"SLOWER_MICROWATTS", std::to_string(int64_t{*sighting.last.power_limit_milliwatts} * 900)},
      {"POWER_FILE", device->vendor_id == kVendorAmdGpu ? "power1_cap" : "power?_max"}};
}

void check_slowdown_readings(Examination& exam, const Boot& boot) {
  for (const Path& path : exam.subjects.paths()) {
    const std::optional<Sighting> sighting = sight_in(boot, path.device, is_protecting_itself);
    const auto readings = readings_between(boot, path.device, INT64_MIN, INT64_MAX);
    if (sighting)
      raise_sighted_slowdown(exam, *sighting, std::ranges::any_of(readings, &GpuReading::power_brake),
                             std::ranges::any_of(readings, &GpuReading::too_hot));
  }
}

// The reading's other reasons to slow down have a finding of their own.
bool is_held_by_power_limit(const Boot* boot, const GpuReading& reading) {
  return !is_protecting_itself(boot, reading) && reading.busy_percent >= kWorkingPercent &&
         reading.slowed_ns > 0 && reading.slowed_ns >= (reading.end_ns - reading.start_ns) / 2 &&
         reading.slowed_clock_mhz && reading.top_clock_mhz &&
         int64_t{*reading.slowed_clock_mhz} * 100 < int64_t{*reading.top_clock_mhz} * rule::kCutClockPercent;
}

void check_power_limit(Examination& exam, const Path& path) {
  const PciDevice* device = exam.history.find(path.device);
  if (device == nullptr || !is_discrete_gpu(*device)) return;
  for (const Sighting& sighting : find_sightings(exam.history, path.device, is_held_by_power_limit)) {
    const GpuReading& last = sighting.last;
    if (!is_at_a_desk(exam.history, path, last)) continue;
    const auto describe = [](const GpuReading& reading) {
      return fmt::format("{} of {} MHz{}", reading.slowed_clock_mhz.value_or(0),
                         reading.top_clock_mhz.value_or(0),
                         reading.power_limit_milliwatts
                             ? fmt::format(" at its limit of {} W", *reading.power_limit_milliwatts / 1000)
                             : " at its power limit");
    };
    OpenFinding& finding =
        exam.raise(rule::kGpuPowerLimited, path.device,
                   fmt::format("The GPU {} at {}.", sighting.is_past ? "ran" : "runs", describe(last)));
    const int64_t default_milliwatts = last.default_power_limit_milliwatts.value_or(0);
    const bool lowered = last.power_limit_milliwatts &&
                         last.power_limit_milliwatts < default_milliwatts * rule::kLoweredLimitPercent / 100;
    if (lowered) finding.summary += fmt::format(" The card's default is {} W.", default_milliwatts / 1000);
    back_up(exam, sighting, "the power limit held the GPU's clock down", describe,
            {PciFact::kPowerLimit, PciFact::kBusy}, finding);
    finding.values = {{"DEFAULT_WATTS", std::to_string(default_milliwatts / 1000)},
                      {"DEFAULT_MICROWATTS", std::to_string(default_milliwatts * 1000)}};
    if (!lowered) finding.mark_harmless("Most cards do that at full load, and it slows every frame alike.");
  }
}

void check_slowdown_state(Examination& exam) {
  for (const Path& path : exam.subjects.paths()) {
    check_power_limit(exam, path);
    if (const auto sighting = sight_at_look(exam.history, path.device, is_protecting_itself))
      raise_sighted_slowdown(exam, *sighting, false, sighting->last.too_hot);
  }
  for (const auto& [gpu, status] : exam.history.gpus) {
    if (exam.subjects.path_of(gpu) == nullptr || status.slowdowns.empty()) continue;
    const auto active = [&reasons = status.slowdowns](std::string_view word) {
      return std::ranges::any_of(
          reasons, [&](const auto& reason) { return contains(reason.value.value_or(""), word); });
    };
    OpenFinding& finding = raise_slowdown(exam, gpu, active("Brake"), active("Thermal"), false);
    for (const auto& reason : status.slowdowns) finding.cite(reason.evidence);
    if (!active("HW ") && status.idle.value == true)
      finding.mark_harmless("It is idle, and some idle GPUs report this at any temperature.");
  }
}

}  // namespace

const RuleSet kSlowdownRules{.types = {&rule::kGpuHwSlowdown, &rule::kGpuPowerLimited},
                             .check_log = check_slowdown_readings,
                             .check_state = check_slowdown_state};

}  // namespace gpudiag
