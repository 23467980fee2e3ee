// Turns one kernel message into a typed event. Wordings differ between kernels and drivers; the kinds do not.
#pragma once

#include "model/event.h"

namespace gpudiag {

// `message` is one line without its timestamp or other prefix. Most messages are no event.
// `level` is its priority, from 0 (emergency) to 7 (debug), if the log has that.
std::optional<Event> classify_kernel_message(std::string_view message, std::optional<int> level = {});
// The same into `event`, whose strings keep their memory. It means nothing if the result is false.
bool classify_kernel_message(std::string_view message, std::optional<int> level, Event& event);

// For the kinds that belong on a timeline of trouble, their family: "xid", "aer", "dpc", "hotplug", "link",
// "power", "thunderbolt", "iommu", "dma", "reset" or "gpu". Empty for routine kinds, and for the further
// lines of an AER record, so that each error is named once.
std::string_view event_family(EventKind kind);

constexpr EventCategory category_of(AerSeverity severity) {
  constexpr EventCategory kCategories[] = {EventCategory::kAerCorrectable, EventCategory::kAerNonFatal,
                                           EventCategory::kAerFatal};
  return kCategories[static_cast<size_t>(severity)];
}

// The vendor whose GPUs a driver of this name serves.
std::optional<uint16_t> gpu_vendor_of_driver(std::string_view driver);

// A plain sentence, after the address, for a message that has a family.
std::string describe_kernel_event(const Event& event);

}  // namespace gpudiag
