#include "machine/cable_displays.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "machine/router.h"
#include "machine/topology.h"
#include "machine/tunnels.h"

namespace gpudiag {

std::vector<HostDisplay> find_host_displays(const History& history, double cable) {
  constexpr double kStrongestCompression = 3;
  // A tunnel carries DisplayPort 1.4, and on the faster cables 2.1.
  const double one_tunnel = cable > 40 ? 77.37 : 25.92;
  std::vector<HostDisplay> found;
  for (const auto& [address, device] : history.devices) {
    if (device.displays.empty() || find_path(history, address).tunnelled) continue;
    for (const Display& display : device.displays) {
      const double plain = gigabits_of_mode(display, display.likely_refresh_hz());
      if (!display.connector.starts_with("DP-") || plain <= 0) continue;
      const bool fits = plain <= std::min(one_tunnel, left_beside_displays(cable, 0));
      found.push_back({&device, display, fits ? plain : std::min(plain / kStrongestCompression, one_tunnel),
                       std::min(plain, one_tunnel)});
    }
  }
  std::ranges::stable_sort(found, {}, &HostDisplay::least);
  return found;
}

double gigabits_of_mode(const Display& display, double refresh_hz) {
  constexpr double kBitsPerPixel = 24;
  constexpr double kBlanking = 1.08;
  return kBitsPerPixel * kBlanking * display.width * display.height * refresh_hz / 1e9;
}

double left_beside_displays(double cable, double taken) {
  constexpr double kUsableShare = 0.9;  // The kernel keeps a guard band of a tenth.
  return std::max(kUsableShare * cable - taken, 0.0);
}

std::vector<const EventRun*> find_display_tunnels(const History& history, const Router& enclosure) {
  std::map<std::string, const EventRun*> latest;
  for (const Boot& boot : history.boots) {
    if (boot.age != 0) continue;
    std::map<std::string, const EventRun*> own;
    for (const EventRun& run : boot.events) {
      const Event& event = run.event;
      if (event.kind != EventKind::kTunnelChanged || !event.detail.starts_with("0:") ||
          !event.detail.ends_with("(DP)") || crosses_cable(history, enclosure, event) != Crossing::kYes)
        continue;
      const EventRun*& known = own[event.detail];
      if (known == nullptr || known->last.order < run.last.order) known = &run;
    }
    for (const auto& [name, run] : own) latest[name] = run;
  }
  std::vector<const EventRun*> tunnels;
  for (const auto& [name, run] : latest) {
    if (run->event.code != static_cast<int>(TunnelChange::kDeactivated)) tunnels.push_back(run);
  }
  return tunnels;
}

std::vector<const Router*> routers_beside(const History& history, const Router& enclosure) {
  const Router& first = *routers_down_to(history, enclosure).front();
  std::vector<const Router*> others;
  for (const Router& router : history.routers) {
    if (&router != &enclosure && router.status != RouterStatus::kDisconnected &&
        (&router == &first || is_upstream_of(first, router)))
      others.push_back(&router);
  }
  return others;
}

bool is_named_as_display(const Router& router) {
  const std::string name = lower_case(router.name);
  return contains_any(name, {"display", "monitor", "ultrafine"}) &&
         !contains_any(name, {"dock", "hub", "adapter"});
}

}  // namespace gpudiag
