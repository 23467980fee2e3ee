// The lines that lspci prints for one device. They are known by their labels, because pastes lose their
// indentation. Of each label the first counts: later ones belong to a device whose heading was filtered out.
#pragma once

#include <vector>

#include "read/line.h"

namespace gpudiag {

class LspciBlock {
 public:
  explicit LspciBlock(PciDevice device) : device_(std::move(device)) {}

  // Returns whether the line is one of lspci's.
  bool read(const Line& line);

  PciDevice& device() { return device_; }
  bool lists_drivers() const { return lists_drivers_; }

  // The text and the hex dump together. Where both give a fact, the text is easier to quote.
  PciDevice finish();

 private:
  bool first(PciFact fact, const Line& line);
  bool read_hex(const Line& line);
  bool read_header_field(const Line& line);
  bool read_memory_region(const Line& line);
  bool read_link(const Line& line);
  bool read_training(const Line& line);
  bool read_equalization(const Line& line);
  bool read_error_status(const Line& line);
  bool read_capability_field(const Line& line);
  bool read_status_bits(std::string_view flags, bool correctable, const Line& line);

  PciDevice device_;
  std::string config_;
  std::vector<Evidence> config_lines_;  // One for each 16 bytes.
  bool lists_drivers_ = false;
  bool in_capabilities_ = false;
  bool in_virtual_resizable_bar_ = false;
  bool upper_half_follows_ = false;
  bool has_power_controller_ = false;
  int open_equalization_ = 0;  // The generation whose flags are wrapped over two lines.
  std::optional<bool> wrapped_status_is_correctable_;
  uint32_t status_bits_seen_ = 0;
};

}  // namespace gpudiag
