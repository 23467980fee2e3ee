// Links that went down and Thunderbolt devices that left. Both are told from the same moment of the log.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "health/rules/rules.h"
#include "machine/pci_identity.h"

namespace gpudiag {

namespace when {
constexpr std::string_view kAtBoot = "at boot";
}  // namespace when

namespace rule {

const FindingType kLinkDown{
    .id = "link.down",
    .severity = Severity::kError,
    .side = Culprit::kLink,
    .title = "The link to the GPU went down",
    .raised_when =
        "the hot-plug driver logs `Link Down`, `Card not present`, `No link` or `Cannot train link` above a "
        "GPU.",
    .harmless_when =
        "the port is empty or leads elsewhere, the GPU was released first, or the Thunderbolt driver reset "
        "the host at boot and the GPU came back.",
    .remedies = {{when::kAtBoot, "Keep the firmware's tunnels at boot: `thunderbolt.host_reset=0`",
                  "a reboot", "remove the parameter"},
                 remedy::kCable,
                 remedy::kReseat,
                 remedy::kPower,
                 remedy::kRecover},
    .causes = {{&kTbDisconnected, kSameIncidentNs, 2 * kLoggedLateNs},
               {&kPowerSlotFault, kSameIncidentNs, kLoggedLateNs},
               {&kDpcContainment, kFollowUpNs, kLoggedLateNs},
               {&kAerUncorrectable, kSameIncidentNs},
               {&kPowerResumeFailed, kSameIncidentNs},
               {&kAerCorrectableStorm, kSoonNs},
               {&kLinkErrors, kSoonNs},
               {&kLinkUnstable, kSoonNs},
               {&kGpuFellOffBus, kUntilRepaired}},
    .ending = Ending::kReturn};

const FindingType kTbDisconnected{
    .id = "tb.disconnected",
    .severity = Severity::kWarning,
    .side = Culprit::kLink,
    .title = "The Thunderbolt connection to the GPU broke",
    .raised_when = "a Thunderbolt device with a GPU behind it disconnects.",
    .harmless_when = "the GPU was released first, or the device is a dock or drive.",
    .remedies =
        {{"", "If it was unplugged or switched off: next time, run `sudo gpudiag-recover --remove` first"},
         remedy::kCable,
         remedy::kPower,
         remedy::kRecover,
         {"", "Update the firmware of the host and the enclosure: `fwupdmgr update`", "a reboot"}},
    .causes = {{&kAerUncorrectable, kSameIncidentNs},
               {&kPowerResumeFailed, kSameIncidentNs},
               {&kAerCorrectableStorm, kSoonNs},
               {&kLinkErrors, kSoonNs},
               {&kLinkUnstable, kSoonNs}},
    .ending = Ending::kReturn};

}  // namespace rule

namespace {

using enum EventKind;

constexpr int64_t kIncidentSpan = 5 * kSecond;  // A pulled cable has been logged in full by then.
constexpr int64_t kEarlyBootNs = 10 * kSecond;  // The Thunderbolt driver has started by then.

// What one pull of a cable writes to the log.
std::vector<Events> find_incidents(const Boot& boot) {
  constexpr size_t kMostIncidents = 200;
  constexpr size_t kMostEventsInOne = 64;
  std::vector<Events> incidents;
  bool came_back = false;
  for (const EventRun& logged : boot.events) {
    if (is_among(logged.event.kind, {kRouterFound, kDeviceFound})) came_back = true;
    if (!is_among(logged.event.kind, {kLinkDown, kRouterDisconnected})) continue;
    const bool another = incidents.empty() || came_back ||
                         !are_close(incidents.back().front()->first, logged.first, kIncidentSpan);
    if (another && incidents.size() < kMostIncidents) incidents.emplace_back();
    if (incidents.back().size() < kMostEventsInOne) incidents.back().push_back(&logged);
    came_back = false;
  }
  return incidents;
}

class IncidentJudge {
 public:
  IncidentJudge(Examination& exam, const Boot& boot) : exam_(exam), boot_(boot) {}

  void judge(const Events& incident) {
    start_ = incident.front()->first;
    victims_ = find_victims();
    Placement path = victims_;
    std::vector<std::pair<const EventRun*, Placement>> routers;
    bool has_link_event = false;
    bool link_may_matter = false;
    for (const EventRun* logged : incident) {
      if (!logged->event.device) continue;
      const Placement where = exam_.subjects.place(*logged->event.device);
      has_link_event = true;
      link_may_matter = link_may_matter || where.matters();
      if (where.scope == Scope::kOnPath && path.devices.empty()) path = where;
    }
    for (const EventRun* logged : incident) {
      if (logged->event.kind == kRouterDisconnected) routers.emplace_back(logged, place_router(*logged));
    }
    const auto any_router_matters = [&] {
      return std::any_of(routers.begin(), routers.end(), [](auto& pair) { return pair.second.matters(); });
    };
    // What happened to the links and the GPU outweighs a device's name.
    const bool named = any_router_matters();
    for (auto& [logged, where] : routers) {
      if (!path.devices.empty() && (where.matters() || !named)) where = path;
      if (where.scope == Scope::kAssumed && has_link_event && !link_may_matter)
        where = {Scope::kElsewhere, {}};
    }
    const bool only_other_routers = !routers.empty() && !any_router_matters();
    const bool dropped = std::any_of(incident.begin(), incident.end(),
                                     [](auto* logged) { return logged->event.detail == "Link Down"; });
    for (const auto& [logged, where] : routers) note(rule::kTbDisconnected, *logged, where);
    for (const EventRun* logged : incident) {
      if (logged->event.kind != kLinkDown) continue;
      Placement where = exam_.subjects.place(*logged->event.device);
      if (where.scope == Scope::kAssumed && !victims_.devices.empty()) where = victims_;
      // Empty slots chatter. A link that never came up matters only while a GPU is missing.
      const PciDevice* gpu = exam_.device_of(where);
      const bool vanished = exam_.history.probed && gpu != nullptr && !gpu->listed;
      const bool chatter = !dropped && !vanished &&
                           (exam_.subjects.has_discrete_gpu() || logged->event.detail == "Card not present");
      if (where.scope == Scope::kAssumed && (only_other_routers || (routers.empty() && chatter)))
        where = {Scope::kElsewhere, {*logged->event.device}};
      note(rule::kLinkDown, *logged, where);
    }
    ++incident_number_;
  }

  void finish() {
    for (const Tally& tally : tallies_) {
      const EventRun& first = *tally.group.events.front();
      const std::string often = tally.incidents > 1 ? " " + how_often(tally.incidents) : "";
      std::string summary;
      if (tally.type == &rule::kTbDisconnected) {
        const Router router = router_of(first);
        const std::string name = router.name.empty() ? router.id : router.name;
        summary = name.empty() ? "The Thunderbolt tunnel broke" + often + "."
                               : fmt::format("Thunderbolt device {} disconnected{}.", name, often);
      } else if (first.event.detail == "No link" || first.event.detail == "Cannot train link") {
        summary = fmt::format("Port {} found a card, but its link failed to come up{}.",
                              first.event.device->str(), often);
      } else {
        summary = fmt::format("The link at {} went down{}.",
                              first.event.other.value_or(*first.event.device).str(), often);
      }
      OpenFinding& finding = exam_.raise(*tally.type, boot_, tally.group, summary);
      if (tally.type == &rule::kTbDisconnected) finding.circumstances.insert(when::kTunnel);
      if (tally.at_host_reset) finding.circumstances.insert(when::kAtBoot);
      if (tally.at_host_reset && tally.harmless_because.empty())
        finding.summary += " The Thunderbolt driver had just reset the host, and the GPU did not come back.";
      if (!tally.harmless_because.empty()) finding.mark_harmless(tally.harmless_because);
    }
  }

 private:
  struct Tally {
    const FindingType* type;
    std::string_view harmless_because;
    EventGroup group;
    int64_t incidents = 0;
    int last_incident = -1;
    bool at_host_reset = false;
  };

  // The GPUs that were lost or stuck at this moment.
  Placement find_victims() const {
    Placement victims{Scope::kOnPath, {}};
    for (const EventRun& logged : boot_.events) {
      const bool torn_down = logged.event.kind == kDeviceRemoved && logged.event.driver == "amdgpu" &&
                             logged.first.order > start_.order;
      const bool struck = reports_gpu_loss(logged.event) || logged.event.kind == kRemoveBusy || torn_down;
      if (!struck || !are_close(start_, logged.first, kIncidentSpan)) continue;
      const Placement where = exam_.place(boot_, logged);
      if (where.matters())
        victims.devices.insert(victims.devices.end(), where.devices.begin(), where.devices.end());
    }
    std::sort(victims.devices.begin(), victims.devices.end());
    victims.devices.erase(std::unique(victims.devices.begin(), victims.devices.end()), victims.devices.end());
    return victims;
  }

  // The device that had this id when it left.
  Router router_of(const EventRun& disconnect) const {
    Router router;
    router.id = disconnect.event.detail;
    if (router.id.empty()) return router;
    for (const Router& known : exam_.history.routers) {
      if (known.id == router.id || (known.id.empty() && exam_.history.routers.size() == 1))
        router.name = known.name;
    }
    for (const EventRun& logged : boot_.events) {
      if (logged.first.order > disconnect.first.order) break;
      if (logged.event.kind == kRouterNamed && logged.event.detail.starts_with(router.id + " "))
        router.name = logged.event.detail.substr(router.id.size() + 1);
    }
    return router;
  }

  Placement place_router(const EventRun& disconnect) const {
    return disconnect.event.device ? exam_.subjects.place(*disconnect.event.device)
                                   : exam_.subjects.place(router_of(disconnect));
  }

  bool concerns(const EventRun& logged, const Placement& where) const {
    if (logged.event.kind == kBusReleased) {
      return std::find(where.devices.begin(), where.devices.end(), logged.event.device) !=
             where.devices.end();
    }
    if (logged.event.kind == kDeviceRemoved && logged.event.device && logged.event.device->function != 0)
      return false;
    // The processor's own GPU is behind no slot.
    const PciDevice* speaker = exam_.history.find(logged.event.device);
    if (speaker != nullptr && is_gpu(*speaker) && speaker->address.bus == 0 && where.devices.empty())
      return false;
    if (logged.event.device) return exam_.subjects.place(*logged.event.device).overlaps(where);
    const PciDevice* gpu = exam_.device_of(where);
    return gpu == nullptr || gpu->vendor_id == kVendorNvidia;
  }

  // Whether software had let go of the GPU first. A removal in the same second is the kernel's own reaction.
  bool was_orderly(const Placement& where) const {
    std::optional<Moment> released;
    int64_t taken_order = -1;
    for (const EventRun& logged : boot_.events) {
      const bool releases = is_among(
          logged.event.kind, {kDeviceRemoved, kBusReleased, kEjectRequested, kDriverUnloaded, kPoweredOff});
      const bool takes = is_among(logged.event.kind,
                                  {kDeviceFound, kDriverReady, kDriverLoading, kDriverLoaded, kRemoveBusy});
      if ((!releases && !takes) || !concerns(logged, where)) continue;
      for (const Moment& moment : {logged.first, logged.last}) {
        if (moment.order >= start_.order) continue;
        if (takes) taken_order = std::max(taken_order, moment.order);
        const bool reaction =
            logged.event.kind != kEjectRequested && moment.time_ns && are_close(moment, start_, kSecond);
        if (releases && !reaction && (!released || moment.order > released->order)) released = moment;
      }
    }
    return released && released->order > taken_order;
  }

  bool is_early_in_boot() const {
    if (boot_.times_are_uptime && start_.time_ns < kEarlyBootNs) return true;
    return std::ranges::any_of(exam_.events_of(boot_, {kThunderboltStarted, kBoot}),
                               [&](const EventRun* logged) {
                                 return logged->first.order < start_.order && logged->first.time_ns &&
                                        are_close(logged->first, start_, kIncidentSpan);
                               });
  }

  bool happened(std::initializer_list<EventKind> kinds, const Placement& where, bool after) const {
    return std::ranges::any_of(exam_.events_of(boot_, kinds), [&](const EventRun* logged) {
      return (after ? logged->last.order > start_.order : logged->first.order < start_.order) &&
             concerns(*logged, where);
    });
  }

  std::string_view why_harmless(const EventRun& logged, const Placement& where) const {
    if (!where.matters() || !victims_.devices.empty()) return {};
    if (was_orderly(where)) return "The GPU had been released first, so this was an orderly removal.";
    const PciDevice* gpu = exam_.device_of(where);
    const bool came_back = happened({kDeviceFound, kDriverReady, kDriverLoaded}, where, true) ||
                           (boot_.age == 0 && gpu != nullptr && gpu->listed && !gpu->unreachable) ||
                           (gpu == nullptr && happened({kLinkUp}, where, true));
    if (!came_back || happened({kDriverReady}, where, false)) return {};
    if (is_early_in_boot())
      return "That was early in the boot, when the Thunderbolt driver resets the host, and the GPU came "
             "back.";
    const bool just_found = std::any_of(boot_.events.begin(), boot_.events.end(), [&](const EventRun& other) {
      return other.event.kind == kDeviceFound && other.first.order < start_.order && other.first.time_ns &&
             are_close(other.first, start_, kIncidentSpan) && concerns(other, where);
    });
    if (just_found) return "That was before its driver had started, and the GPU came back.";
    const bool first_plug = !happened({kDeviceFound}, where, false) &&
                            happened({kDeviceFound}, where, true) &&
                            (happened({kBoot}, where, false) || logged.event.detail == "No link" ||
                             logged.event.detail == "Cannot train link");
    return first_plug ? "That was before the GPU first appeared." : "";
  }

  void note(const FindingType& type, const EventRun& logged, const Placement& where) {
    const std::string_view harmless_because = why_harmless(logged, where);
    Tally*& tally = tally_of_[{&type, harmless_because, where.devices, where.matters()}];
    if (tally == nullptr) tally = &tallies_.emplace_back(Tally{&type, harmless_because, {where, {}}});
    tally->group.where.scope = std::min(tally->group.where.scope, where.scope);
    tally->group.events.push_back(&logged);
    if (std::exchange(tally->last_incident, incident_number_) != incident_number_)
      tally->incidents += logged.count;
    tally->at_host_reset =
        tally->at_host_reset || (where.matters() && victims_.devices.empty() && is_early_in_boot() &&
                                 !exam_.events_of(boot_, {kThunderboltStarted}).empty());
  }

  Examination& exam_;
  const Boot& boot_;
  std::deque<Tally> tallies_;
  std::map<std::tuple<const FindingType*, std::string_view, std::vector<PciAddress>, bool>, Tally*> tally_of_;
  int incident_number_ = 0;
  Moment start_;
  Placement victims_;
};

void check_hotplug_log(Examination& exam, const Boot& boot) {
  IncidentJudge judge(exam, boot);
  for (const Events& incident : find_incidents(boot)) judge.judge(incident);
  judge.finish();
}

}  // namespace

const RuleSet kHotplugRules{.types = {&rule::kLinkDown, &rule::kTbDisconnected},
                            .check_log = check_hotplug_log};

}  // namespace gpudiag
