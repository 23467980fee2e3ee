#include "probe/displays.h"

#include "base/file.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "machine/drm_records.h"
#include "probe/sysfs_files.h"

namespace gpudiag {
namespace {

std::vector<std::string> lit_connectors_in(const std::string& folder) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names, [&](const std::string& name) {
    const std::string path = folder + "/" + name;
    return !match_start(name, "card%d-") || contains(name, "Writeback") ||
           read_attribute(path + "/enabled") != "enabled" || read_attribute(path + "/dpms") == "Off" ||
           read_attribute(path + "/status") == "disconnected";
  });
  return names;
}

}  // namespace

std::string drm_card_folder(const std::string& folder) {
  for (const std::string& name : names_in(folder + "/drm")) {
    if (name.starts_with("card")) return fmt::format("{}/drm/{}", folder, name);
  }
  return "";
}

std::vector<std::string> list_lit_connectors(const std::string& sysfs_root) {
  return lit_connectors_in(sysfs_root + "/class/drm");
}

std::optional<int64_t> count_displays(const std::string& folder) {
  const std::string card = drm_card_folder(folder);
  return card.empty() ? std::nullopt : std::optional(std::ssize(lit_connectors_in(card)));
}

void copy_displays(const std::string& folder, SysfsFolder& files, const std::string& debugfs) {
  const std::string card = drm_card_folder(folder);
  if (card.empty()) return;
  std::vector<Display> displays;
  for (const std::string& name : lit_connectors_in(card)) {
    const std::string path = fmt::format("{}/{}", card, name);
    Display& display = displays.emplace_back(Display{name.substr(name.find('-') + 1)});
    if (read_preferred_mode(read_file(path + "/edid", kMiB).value_or(""), display)) continue;
    const std::string modes = read_attribute(path + "/modes");
    if (const auto size = match_start(modes, "%dx%d"))
      display = {display.connector, size->number(0), size->number(1)};
  }
  if (!debugfs.empty() && !displays.empty()) {
    const std::string number = card.substr(card.rfind("card") + 4);
    const std::string state = read_file(fmt::format("{}/dri/{}/state", debugfs, number), kMiB).value_or("");
    for (Display& display : displays) read_current_mode(state, display);
  }
  files["displays"] = {displays_text(displays), card};
}

}  // namespace gpudiag
