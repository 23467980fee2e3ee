// The displays that a GPU drives. The kernel answers from memory, so nothing is woken.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/snapshot.h"

namespace gpudiag {

// The `drm/cardN` in a GPU's folder; empty if it has none.
std::string drm_card_folder(const std::string& folder);

// The connectors of all cards whose displays are on, as in "card1-DP-2".
std::vector<std::string> list_lit_connectors(const std::string& sysfs_root);

// How many of a GPU's displays are on; nothing if it has no DRM card.
std::optional<int64_t> count_displays(const std::string& folder);

// Adds the file "displays", if the GPU has a DRM card. Its modes are the preferred ones, unless `debugfs` is
// given and can be read. That takes locks which a hung driver may hold.
void copy_displays(const std::string& folder, SysfsFolder& files, const std::string& debugfs = "");

}  // namespace gpudiag
