// Tells which machine each line of a file is from, where pdsh, clush, dshbak or talosctl gathered several.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "read/line.h"

namespace gpudiag {

class HostLabels {
 public:
  // `head` is the start of the file, which shows whether its lines begin with their host.
  explicit HostLabels(std::string_view head);

  // Takes the label off, and returns the host: empty if none is named, and valid until the next call.
  std::string_view take(Line& line);

 private:
  void follow_headings(std::string_view text);

  bool labelled_ = false;
  std::set<std::string, std::less<>> hosts_;  // Those of the head.
  bool after_rule_ = false;
  std::string between_rules_;
  std::string heading_;
};

// Takes off the "node01: " of a line in a paste that is mostly something else.
std::string_view without_host_label(std::string_view text);

}  // namespace gpudiag
