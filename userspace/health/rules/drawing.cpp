// Which GPU draws a program's frames, and how they reach a display.
#include <algorithm>

#include "health/rules/rules.h"
#include "health/sightings.h"
#include "machine/kernel_messages.h"
#include "machine/load.h"
#include "machine/pci_identity.h"
#include "machine/watched_links.h"

namespace gpudiag {

namespace when {
constexpr std::string_view kFramesFillLink = "the frames take over half of the link";
}  // namespace when

namespace rule {

constexpr int kTellingLinkPercent = 15;
constexpr int kHeavyProgramPercent = 50;

const FindingType kDisplayOverLink{
    .id = "display.over-link",
    .severity = Severity::kWarning,
    .side = Culprit::kLink,
    .title = "Every frame returns over the link to another GPU's display",
    .past_title = "Every frame returned over the link to another GPU's display",
    .raised_when = fmt::format("a program draws on a GPU that drives no display, and another GPU's display "
                               "would take {}% of the link at its refresh rate and four bytes a pixel.",
                               kTellingLinkPercent),
    .harmless_when =
        "nothing was seen to draw, as with llama.cpp; the frames take less; or the GPU is a laptop's own. Of "
        "an NVIDIA GPU, only a monitor's log shows what draws.",
    .remedies = {{"",
                  "Plug a monitor into the GPU itself, make that GPU the desktop's primary one, and turn the "
                  "other display off",
                  "a monitor, and a new login"},
                 {when::kFramesFillLink,
                  "Or limit the frames to half of the link, with the launch option "
                  "`MANGOHUD_CONFIG=fps_limit=FRAME_LIMIT mangohud %command%`",
                  "fewer frames, at an even pace", "remove the option"},
                 {"", "Or lower the resolution, which the traffic follows", "a plainer picture",
                  "restore the setting"}},
    .ending = Ending::kQuiet};

const FindingType kProgramOnIntegratedGpu{
    .id = "program.on-integrated-gpu",
    .severity = Severity::kWarning,
    .side = Culprit::kProgram,
    .title = "The program runs on the integrated GPU",
    .past_title = "The program ran on the integrated GPU",
    .raised_when = fmt::format("one process keeps the integrated GPU {}% busy, while a discrete GPU that has "
                               "a driver is idle or asleep.",
                               kHeavyProgramPercent),
    .harmless_when =
        "the process is the desktop, a browser or a video player; it only decodes video; or the idle GPU is "
        "a laptop's own, which may be meant to save the battery.",
    .remedies =
        {{when::kNvidia,
          "Start it with `__NV_PRIME_RENDER_OFFLOAD=1 __GLX_VENDOR_LIBRARY_NAME=nvidia "
          "__VK_LAYER_NV_optimus=NVIDIA_only`; in Steam, put `%command%` after that in the launch options",
          "none", "remove the variables"},
         {"",
          "Start it with `DRI_PRIME=PRIME_NAME`; in Steam, put `%command%` after that in the launch options",
          "none", "remove the variable", when::kNvidia},
         {"", "If it has a choice of GPU in its own settings, choose there"}},
    .ending = Ending::kQuiet};

}  // namespace rule

namespace {

double frame_bytes(const Display& display) { return 4.0 * display.width * display.height; }
double frame_bytes_per_s(const Display& display) {
  return frame_bytes(display) * display.likely_refresh_hz();
}

// The most demanding display of the other GPUs; null if none has a known mode.
const Display* find_other_display(const History& history, PciAddress gpu) {
  const Display* found = nullptr;
  for (const auto& [address, device] : history.devices) {
    for (const Display& display : device.displays) {
      if (address != gpu && frame_bytes_per_s(display) > (found != nullptr ? frame_bytes_per_s(*found) : 0))
        found = &display;
    }
  }
  return found;
}

std::string word_frame_traffic(const Display& display, double link_bytes_per_s) {
  const double bytes_per_s = frame_bytes_per_s(display);
  std::string text = fmt::format("At {}x{}{} and {:.0f} frames a second, that is {}: ", display.width,
                                 display.height, display.mode_is_current ? "" : ", which it prefers,",
                                 display.likely_refresh_hz(), format_rate(bytes_per_s));
  text += fmt::format("{} of the link's {}", format_percent(bytes_per_s, link_bytes_per_s),
                      format_rate(link_bytes_per_s));
  if (bytes_per_s > link_bytes_per_s)
    text +=
        fmt::format(", which allows at most {:.0f} frames a second", link_bytes_per_s / frame_bytes(display));
  return text + ".";
}

void check_displays(Examination& exam, const Path& path, const PciDevice& gpu) {
  const Display* display = find_other_display(exam.history, path.device);
  if (display == nullptr || !(path.expected_bytes_per_s > 0) || (!path.tunnelled && is_laptop_gpu(gpu)))
    return;
  const double link_bytes_per_s = path.expected_bytes_per_s.value_or(1);
  const double share = frame_bytes_per_s(*display) / link_bytes_per_s;
  const bool tells = share * 100 >= rule::kTellingLinkPercent;
  if (!tells && !path.tunnelled) return;

  // Where the traffic is counted, it must bear that out.
  constexpr double kFewestFramesPerS = 10;
  const auto draws = [&](const Boot* /*boot*/, const GpuReading& reading) {
    const double seconds = static_cast<double>(reading.traffic_ns) / kSecond;
    return reading.drives_display == false && reading.program_draws &&
           static_cast<double>(reading.tx_bytes) >= seconds * kFewestFramesPerS * frame_bytes(*display);
  };
  std::vector<Sighting> sightings = find_sightings(exam.history, path.device, draws);
  const bool seen_to_draw = !sightings.empty();
  if (!seen_to_draw) {
    sightings = find_sightings(
        exam.history, path.device,
        [](const Boot* /*boot*/, const GpuReading& reading) { return reading.drives_display == false; });
    std::erase_if(sightings, [](const Sighting& sighting) { return sighting.is_past; });
  }
  for (const Sighting& sighting : sightings) {
    const std::string frames =
        seen_to_draw ? "each frame of " + sighting.last.program : "any frame that it draws";
    OpenFinding& finding =
        exam.raise(rule::kDisplayOverLink, path.device,
                   fmt::format("The GPU {} no display, so {} {} over the {} to {}. {}",
                               sighting.is_past ? "drove" : "drives", frames,
                               sighting.is_past ? "returned" : "returns", path.tunnelled ? "tunnel" : "link",
                               display->connector, word_frame_traffic(*display, link_bytes_per_s)));
    if (seen_to_draw) {
      back_up(
          exam, sighting, "frames returned over the link",
          [](const GpuReading& reading) { return "no display is on it; " + describe_load(reading); },
          {PciFact::kDisplays, PciFact::kClients}, finding);
    } else {
      finding.cite(&gpu, PciFact::kDisplays);
    }
    for (const auto& [address, device] : exam.history.devices) {
      if (address != path.device && !device.displays.empty()) finding.cite(&device, PciFact::kDisplays);
    }
    if (share > 0.5) finding.circumstances.insert(when::kFramesFillLink);
    finding.values = {{"FRAME_LIMIT", fmt::format("{:.0f}", link_bytes_per_s / 2 / frame_bytes(*display))}};
    finding.keeps_remedy = tells;
    if (!tells) finding.mark_harmless("That is little.");
    if (tells && !seen_to_draw)
      finding.mark_harmless("No program was seen to draw on it, and one that only computes is not affected.");
  }
}

bool stood_idle(const Examination& exam, const Boot* boot, PciAddress gpu, const GpuReading& meanwhile) {
  if (boot == nullptr) return exam.history.find(gpu)->suspended || load_of(exam.history, gpu) == Load::kIdle;
  const auto readings = readings_between(*boot, gpu, meanwhile.start_ns, meanwhile.end_ns);
  // An awake GPU whose driver is not asked is being left alone because it is idle.
  return !readings.empty() && std::ranges::all_of(readings, [](const GpuReading& reading) {
    return reading.state == GpuState::kAsleep ||
           (reading.state == GpuState::kActive && (reading.load == Load::kIdle || !reading.driver_answers));
  });
}

// `path` leads to the GPU that the program should use.
void check_choice_of_gpu(Examination& exam, const Path& path, const std::vector<PciAddress>& discrete) {
  const auto is_misplaced = [&](const Boot* boot, const GpuReading& reading) {
    return reading.program_percent >= rule::kHeavyProgramPercent &&
           std::ranges::all_of(discrete,
                               [&](PciAddress gpu) { return stood_idle(exam, boot, gpu, reading); });
  };
  for (const auto& [address, integrated] : exam.history.devices) {
    if (!is_gpu(integrated) || is_discrete_gpu(integrated)) continue;
    for (const Sighting& sighting : find_sightings(exam.history, address, is_misplaced)) {
      const PciDevice& idle = *exam.history.find(path.device);
      OpenFinding& finding =
          exam.raise(rule::kProgramOnIntegratedGpu, path.device,
                     fmt::format("{} {} the integrated GPU {} {}% busy, while this one {} idle.",
                                 sighting.last.program, sighting.is_past ? "kept" : "keeps", address.str(),
                                 sighting.last.program_percent.value_or(0), sighting.is_past ? "was" : "is"));
      back_up(exam, sighting, "a program ran on the integrated GPU", describe_load, {PciFact::kClients},
              finding);
      if (sighting.boot == nullptr) finding.cite(&idle, idle.suspended ? PciFact::kPower : PciFact::kBusy);
      std::string name = "pci-" + path.device.str();
      std::ranges::replace_if(
          name, [](char c) { return c == ':' || c == '.'; }, '_');
      finding.values = {{"PRIME_NAME", name}};
      finding.keeps_remedy = true;
      if (!path.tunnelled && is_laptop_gpu(idle))
        finding.mark_harmless("On a laptop, that may be meant to save the battery.");
    }
  }
}

void check_drawing(Examination& exam) {
  std::vector<PciAddress> discrete;
  const Path* best = nullptr;
  for (const Path& path : exam.subjects.paths()) {
    const PciDevice* gpu = exam.history.find(path.device);
    if (gpu == nullptr || !is_discrete_gpu(*gpu) || gpu->unreachable ||
        !gpu_vendor_of_driver(gpu->driver.value_or("")))
      continue;
    check_displays(exam, path, *gpu);
    discrete.push_back(path.device);
    if (best == nullptr || path.tunnelled) best = &path;
  }
  if (best != nullptr) check_choice_of_gpu(exam, *best, discrete);
}

}  // namespace

const RuleSet kDrawingRules{.types = {&rule::kProgramOnIntegratedGpu, &rule::kDisplayOverLink},
                            .check_state = check_drawing};

}  // namespace gpudiag
