// The parts of classify_kernel_message. Each fills `event` and returns true if it knows the text.
#pragma once

#include <span>
#include <string_view>

#include "base/pattern.h"
#include "model/event.h"

namespace gpudiag {

// A wording that needs no more than its kind. Its pattern begins with literal text. A first capture that is a
// PCI address becomes the device.
struct MessageForm {
  std::string_view pattern;
  EventKind kind;
  int code = 0;
};

bool classify_by_form(std::string_view text, std::span<const MessageForm> forms, Event& event);

// `text` follows "DRIVER ADDRESS: ", which is already in `event`.
bool classify_pci_message(std::string_view text, Event& event);
bool classify_drm_message(std::string_view text, Event& event);

// `text` follows "NVRM: ".
bool classify_nvidia_message(std::string_view text, Event& event);
// `text` starts with the name of a GPU's module, such as "nvidia-modeset:".
bool classify_module_message(std::string_view text, Event& event);

// Oopses, lockups and machine checks.
bool classify_crash_message(std::string_view text, Event& event);

// For a driver's message in no known form: kDriverError or kDriverNoise, if it tells of an error.
bool classify_unexplained_error(std::string_view text, std::optional<int> level, Event& event);

}  // namespace gpudiag
