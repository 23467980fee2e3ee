// A GPU whose memory is full, so that what does not fit is reached over the link.
#include "health/rules/rules.h"
#include "health/sightings.h"
#include "machine/load.h"
#include "machine/pci_identity.h"

namespace gpudiag {

namespace when {
constexpr std::string_view kAllMemory = "all of the memory is full";
constexpr std::string_view kGameFillsMemory = "a game fills it";
constexpr std::string_view kModelFillsMemory = "a program that only computes fills it";
constexpr std::string_view kVisibleMemory = "only the part that the CPU sees is full";
}  // namespace when

namespace rule {

const FindingType kGpuMemorySpill{
    .id = "gpu.memory-spill",
    .severity = Severity::kWarning,
    .side = Culprit::kGpu,
    .title = "The GPU's memory is full",
    .past_title = "The GPU's memory was full",
    .raised_when =
        "a working GPU's memory, or the part that the CPU sees, is 92% full, and the rest lies in host "
        "memory: amdgpu "
        "has evicted buffers, or the GPU uses 1 GiB there and a sixth of its own size. Intel's drivers give "
        "no size, and are not judged.",
    .harmless_when =
        "nothing spills, since many programs fill the memory on purpose; the GPU is integrated; or it is "
        "NVIDIA's, whose driver does not say whether it spills.",
    .remedies = {{when::kAllMemory,
                  "Close other programs that hold its memory; `gpudiag monitor` lists them"},
                 {when::kGameFillsMemory, "Lower the game's texture quality or resolution",
                  "a plainer picture", "restore the setting"},
                 {when::kGameFillsMemory,
                  "Under Proton, tell the game of less memory, with the launch option "
                  "`DXVK_CONFIG=\"dxgi.maxDeviceMemory = SMALLER_MIB\" %command%`",
                  "plainer textures", "remove the option"},
                 {when::kModelFillsMemory,
                  "Use a smaller model or batch; with llama.cpp, lower `--n-gpu-layers` or `--ctx-size`"},
                 {when::kVisibleMemory, "Turn Resizable BAR and Above 4G Decoding on in the firmware",
                  "a reboot", "restore the settings", when::kNoOwnMenu},
                 {when::kTunnel,
                  "Attach the enclosure before booting, with `thunderbolt.host_reset=0`, so that the "
                  "firmware's large BAR stays",
                  "a reboot", "remove the parameter", when::kAllMemory}},
    .ending = Ending::kQuiet};

}  // namespace rule

namespace {

std::string describe_memory(const GpuReading& reading) {
  std::string text = reading.memory_full
                         ? fmt::format("{} of {} in use", format_bytes(reading.memory_used_bytes.value_or(0)),
                                       format_bytes(reading.memory_total_bytes.value_or(0)))
                         : "the part that the CPU sees is full";
  if (reading.spilled_bytes > 0)
    text += fmt::format(", {} in host memory", format_bytes(*reading.spilled_bytes));
  return text;
}

void raise_full_memory(Examination& exam, const Path& path, const Sighting& sighting) {
  const GpuReading& last = sighting.last;
  const char* is = sighting.is_past ? "was" : "is";
  std::string summary =
      last.memory_full
          ? fmt::format("{} of the GPU's {} {} in use", format_bytes(last.memory_used_bytes.value_or(0)),
                        format_bytes(last.memory_total_bytes.value_or(0)), is)
          : fmt::format("The part of the GPU's memory that the CPU sees {} full", is);
  if (last.spilled_bytes > 0) {
    summary += fmt::format(", and {} more {} in host memory, which it reaches over the link",
                           format_bytes(*last.spilled_bytes), is);
    if (path.expected_bytes_per_s) summary += " at " + format_rate(*path.expected_bytes_per_s) + " at best";
  }
  OpenFinding& finding = exam.raise(rule::kGpuMemorySpill, path.device, summary + ".");
  back_up(exam, sighting, "the GPU's memory was full", describe_memory,
          {last.memory_full ? PciFact::kMemoryUsed : PciFact::kVisibleMemoryUsed, PciFact::kHostMemoryUsed},
          finding);
  finding.circumstances.insert(last.memory_full ? when::kAllMemory : when::kVisibleMemory);
  if (last.memory_full && (last.program_draws || last.program.empty()))
    finding.circumstances.insert(when::kGameFillsMemory);
  if (last.memory_full && !last.program_draws) finding.circumstances.insert(when::kModelFillsMemory);
  finding.values = {{"SMALLER_MIB", std::to_string(last.memory_total_bytes.value_or(0) / kMiB * 3 / 4)}};
  if (!last.memory_full) finding.side = Culprit::kHost;
  if (last.spilled_bytes) return;
  finding.mark_harmless(
      "Its driver does not say whether the rest spills over the link. Many programs fill it on purpose.");
  finding.keeps_remedy = true;
}

void check_memory(Examination& exam) {
  for (const Path& path : exam.subjects.paths()) {
    const PciDevice* device = exam.history.find(path.device);
    if (device == nullptr || !is_discrete_gpu(*device)) continue;
    const auto may_spill = [&](const Boot* /*boot*/, const GpuReading& reading) {
      return (reading.memory_full || reading.visible_memory_full) && reading.spilled_bytes != 0 &&
             reading.busy_percent.value_or(kWorkingPercent) >= kWorkingPercent;
    };
    for (const Sighting& sighting : find_sightings(exam.history, path.device, may_spill)) {
      if (is_at_a_desk(exam.history, path, sighting.last)) raise_full_memory(exam, path, sighting);
    }
  }
}

}  // namespace

const RuleSet kMemorySpillRules{.types = {&rule::kGpuMemorySpill}, .check_state = check_memory};

}  // namespace gpudiag
