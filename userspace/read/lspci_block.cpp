#include "read/lspci_block.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "machine/config_space.h"
#include "machine/pcie.h"
#include "machine/sysfs_records.h"
#include "read/lspci_names.h"

namespace gpudiag {
namespace {

constexpr size_t kHexLineBytes = 16;

std::optional<int> speed_in(std::string_view text) {
  auto match = match_anywhere(text, "Speed %f");
  if (!match) match = match_anywhere(text, "Speed: %f");
  return match ? generation_of_rate(match->real(0)) : std::nullopt;
}

std::optional<int> lanes_in(std::string_view text) {
  const auto match = match_anywhere(text, "Width x%d");
  return match ? parse_sysfs_link_width(match->text(0)) : std::nullopt;
}

std::optional<BridgeWindow> window_in(const Line& line) {
  const auto range = match_anywhere(line.text, "bridge: %x-%x");
  if (!range || range->hex(0) == 0 || range->hex(0) > range->hex(1)) return std::nullopt;
  return BridgeWindow{range->hex(1) - range->hex(0) + 1, line.evidence()};
}

std::optional<PortType> port_type_named(std::string_view text) {
  if (contains(text, "Root Complex")) return PortType::kIntegrated;
  if (contains(text, "Endpoint")) return PortType::kEndpoint;
  if (contains(text, "Root Port")) return PortType::kRootPort;
  if (contains(text, "Upstream Port")) return PortType::kUpstreamPort;
  if (contains(text, "Downstream Port") || contains(text, "to PCI-Express Bridge"))
    return PortType::kDownstreamPort;
  if (contains(text, "PCI-X Bridge")) return PortType::kPciBridge;
  return std::nullopt;
}

}  // namespace

bool LspciBlock::first(PciFact fact, const Line& line) {
  return device_.evidence.try_emplace(fact, line.evidence()).second;
}

bool LspciBlock::read(const Line& line) {
  if (read_hex(line)) return true;
  return read_equalization(line) || read_training(line) || read_error_status(line) || read_link(line) ||
         read_header_field(line) || read_memory_region(line) || read_capability_field(line);
}

bool LspciBlock::read_hex(const Line& line) {
  const auto start = match_start(line.text, "%x: ");
  if (!start || start->text(0).size() > 3) return false;
  std::string bytes;
  for (std::string_view rest = start->rest; !rest.empty(); rest = trim(rest.substr(2))) {
    const auto byte = rest.size() >= 2 ? parse_int<uint8_t>(rest.substr(0, 2), 16) : std::nullopt;
    if (!byte) return false;
    bytes += static_cast<char>(*byte);
  }
  if (bytes.size() != kHexLineBytes) return false;
  // Nothing after a missing line is used, since what was on it cannot be told from zeros.
  if (start->hex(0) == config_.size()) {
    config_ += bytes;
    config_lines_.push_back(line.evidence());
  }
  return true;
}

bool LspciBlock::read_header_field(const Line& line) {
  const std::string_view text = line.text;
  if (const auto buses = match_start(text, "Bus: primary=%x, secondary=%x, subordinate=%x")) {
    if (!first(PciFact::kBuses, line)) return true;
    device_.secondary_bus = static_cast<int>(buses->hex(1) & 0xff);
    device_.subordinate_bus = static_cast<int>(buses->hex(2) & 0xff);
  } else if (const auto driver = match_start(text, "Kernel driver in use: %w")) {
    if (first(PciFact::kDriver, line)) device_.driver = driver->text(0);
    lists_drivers_ = true;
  } else if (text.starts_with("Kernel modules:")) {
    lists_drivers_ = true;
  } else if (text.starts_with("!!! Unknown header type 7f")) {
    device_.unreachable = true;
    first(PciFact::kUnreachable, line);
  } else if (text.starts_with("Memory behind bridge:")) {
    if (!device_.memory_window) device_.memory_window = window_in(line);
  } else if (text.starts_with("Prefetchable memory behind bridge:")) {
    if (!device_.prefetchable_window) device_.prefetchable_window = window_in(line);
  } else if (const auto node = match_start(text, "NUMA node: %d")) {
    device_.numa_node = node->number(0);
  } else {
    return false;
  }
  return true;
}

bool LspciBlock::read_memory_region(const Line& line) {
  Bar bar;
  std::string_view text = line.text;
  if (const auto region = match_start(text, "Region %d: ")) {
    bar.index = region->number(0);
    text = region->rest;
  }
  if (text.starts_with("[virtual] ")) text.remove_prefix(10);
  const auto memory = match_start(text, "Memory at ");
  if (!memory) return false;
  // SR-IOV lists its own regions, with addresses of sixteen digits.
  const auto address = match_start(memory->rest, "%x");
  if (in_capabilities_ || (address && address->text(0).size() == 16) || device_.bars.size() >= 6) return true;
  if (bar.index && !device_.bars.empty() && bar.index <= device_.bars.back().index) return true;
  if (const auto size = match_anywhere(text, "[size=%w")) bar.size_bytes = parse_lspci_size(size->text(0));

  // Reading a dump, lspci 3.9 prints the upper half of a 64-bit address as a BAR of its own.
  const bool adjacent = !bar.index || (!device_.bars.empty() && device_.bars.back().index == *bar.index - 1);
  if (std::exchange(upper_half_follows_, false) && adjacent && (bar.index || !bar.size_bytes)) return true;
  if (address && address->hex(0) != 0) bar.address = address->hex(0);
  upper_half_follows_ =
      contains(text, "64-bit") && (bar.index || (!bar.size_bytes && bar.address > UINT32_MAX));
  bar.prefetchable = contains(text, " prefetchable");
  bar.evidence = line.evidence();
  device_.bars.push_back(bar);
  return true;
}

bool LspciBlock::read_equalization(const Line& line) {
  const std::string_view text = line.text;
  const int generation = text.starts_with("LnkSta2:")    ? 3
                         : text.starts_with("Phy16Sta:") ? 4
                         : text.starts_with("Phy32Sta:") ? 5
                         : text.starts_with("Phy64Sta:") ? 6
                                                         : 0;
  std::map<int, Equalization>& all = device_.training.equalization;
  if (generation != 0) {
    open_equalization_ =
        all.try_emplace(generation, Equalization{.evidence = line.evidence()}).second ? generation : 0;
  } else if (!text.starts_with("Equalization")) {
    open_equalization_ = 0;
    return false;
  }
  if (open_equalization_ == 0) return true;
  Equalization& status = all[open_equalization_];
  status.complete |= contains(text, "Complete+");
  status.requested |= contains(text, "Request+");
  while (status.phases_passed < 3 && contains(text, fmt::format("Phase{}+", status.phases_passed + 1)))
    ++status.phases_passed;
  if (contains(text, fmt::format("Phase{}-", status.phases_passed + 1))) line.cite(status.evidence);
  return true;
}

// Returns whether the line holds nothing else that is read.
bool LspciBlock::read_training(const Line& line) {
  const std::string_view text = line.text;
  LinkTraining& training = device_.training;
  if (!text.ends_with('+') && !text.ends_with('-') &&
      !contains_any(text, {"LaneErr", "Retimer", "Power", "Lnk"}))
    return false;
  if (text.starts_with("LnkCtl:") && !training.disabled) training.disabled = contains(text, "Disabled+");
  if (text.starts_with("SltCap:")) has_power_controller_ = contains(text, "PwrCtrl+");
  if (text.starts_with("Control: AttnInd") && !training.slot_off)
    training.slot_off = has_power_controller_ && contains(text, "Power+");  // A set bit is off.
  if (contains(text, " Train") && contains(text, " DLActive") && first(PciFact::kLinkActive, line)) {
    training.in_training = contains(text, "Train+");
    training.active = contains(text, "DLActive+");
  }
  if (text.starts_with("Retimer") && contains(text, "2Retimers") && first(PciFact::kRetimers, line))
    training.retimers = contains(text, "2Retimers+") ? 2 : text.starts_with("Retimer+") ? 1 : 0;
  if (text.starts_with("SltSta:") && first(PciFact::kSlotStatus, line))
    training.card_present = contains(text, "PresDet+");
  if (text.starts_with("L1SubCtl1:") && first(PciFact::kL1Substates, line))
    training.l1_substates = (contains(text, "ASPM_L1.1+") ? 1 : 0) | (contains(text, "ASPM_L1.2+") ? 2 : 0);
  if (!text.starts_with("LaneErrStat:")) return false;
  if (!first(PciFact::kLaneErrors, line)) return true;
  training.lane_errors = 0;
  const auto list = match_anywhere(text, "at lane:");
  for (const std::string_view word : split(list ? list->rest : "", ' ')) {
    if (const auto lane = parse_int<unsigned>(word); lane && *lane < 32) *training.lane_errors |= 1U << *lane;
  }
  return true;
}

bool LspciBlock::read_link(const Line& line) {
  const std::string_view text = line.text;
  if (!text.starts_with("Lnk")) return false;
  LinkEnd& link = device_.link;
  if (text.starts_with("LnkCap:") && first(PciFact::kLinkCapability, line)) {
    link.max_generation = speed_in(text);
    link.max_width = lanes_in(text);
  } else if (text.starts_with("LnkSta:") && first(PciFact::kLinkStatus, line)) {
    link.generation = speed_in(text);
    link.width = lanes_in(text);
  } else if (text.starts_with("LnkCtl2:") && first(PciFact::kLinkTarget, line)) {
    link.target_generation = speed_in(text);
  } else if (text.starts_with("LnkCtl:") && first(PciFact::kLinkControl, line)) {
    const std::string_view aspm = text.substr(0, text.find(';'));
    link.aspm = (contains(aspm, "L0s") ? 1 : 0) | (contains(aspm, "L1") ? 2 : 0);
  }
  return contains(text.substr(0, 9), ":");
}

// Returns false, and changes nothing, unless `flags` is a list of status bits that have not been seen yet.
bool LspciBlock::read_status_bits(std::string_view flags, bool correctable, const Line& line) {
  uint32_t seen = 0;
  uint32_t set = 0;
  for (auto word = match_start(flags, "%w"); word; word = match_start(trim(word->rest), "%w")) {
    const std::string_view flag = word->text(0);
    if (flag.back() != '+' && flag.back() != '-') break;
    const auto bit = find_aer_bit(flag.substr(0, flag.size() - 1));
    if (!bit || bit->correctable != correctable) continue;
    seen |= 1U << bit->bit;
    if (flag.back() == '+') set |= 1U << bit->bit;
  }
  if (seen == 0 || (seen & status_bits_seen_) != 0) return false;
  status_bits_seen_ |= seen;
  auto& status = correctable ? device_.correctable_status : device_.uncorrectable_status;
  if (set != 0 && status.value_or(0) == 0) {
    line.cite(device_.evidence[correctable ? PciFact::kCorrectableStatus : PciFact::kUncorrectableStatus]);
  }
  status = status.value_or(0) | set;
  return true;
}

// Recent versions wrap these registers over three lines.
bool LspciBlock::read_error_status(const Line& line) {
  const bool correctable = line.text.starts_with("CESta:");
  if (correctable || line.text.starts_with("UESta:")) {
    wrapped_status_is_correctable_.reset();
    if (!first(correctable ? PciFact::kCorrectableStatus : PciFact::kUncorrectableStatus, line)) return true;
    wrapped_status_is_correctable_ = correctable;
    status_bits_seen_ = 0;
    read_status_bits(trim(line.text.substr(6)), correctable, line);
    return true;
  }
  if (!wrapped_status_is_correctable_) return false;
  if (read_status_bits(line.text, *wrapped_status_is_correctable_, line)) return true;
  if (line.text.ends_with('+') || line.text.ends_with('-')) wrapped_status_is_correctable_.reset();
  return false;
}

bool LspciBlock::read_capability_field(const Line& line) {
  const std::string_view text = line.text;
  if (text.starts_with("Capabilities:")) {
    in_capabilities_ = true;
    in_virtual_resizable_bar_ = contains(text, "Virtual Resizable") || contains(text, "VF Resizable");
    if (contains(text, "access denied"))
      device_.access_denied = first(PciFact::kAccessDenied, line) || device_.access_denied;
    if (contains(text, "] Express") && !device_.port_type) device_.port_type = port_type_named(text);
    if (contains(text, "Information: ID=1234") && device_.vendor_id == kVendorIntel)
      device_.thunderbolt_capability = true;
  } else if (const auto payload = match_anywhere(text, "MaxPayload %d bytes, MaxReadReq")) {
    if (first(PciFact::kMaxPayload, line)) device_.max_payload_bytes = payload->number(0);
  } else if (text.starts_with("DevSta:")) {
    if (first(PciFact::kDeviceStatus, line))
      device_.saw_correctable = match_start(text, "DevSta: CorrErr+").has_value();
  } else if (text.starts_with("DpcSta:")) {
    if (first(PciFact::kDpc, line)) device_.dpc_triggered = contains(text, "Trigger+");
  } else if (text.starts_with("ACSCtl:")) {
    if (first(PciFact::kAcs, line))
      device_.acs_redirects = contains(text, "ReqRedir+") || contains(text, "CmpltRedir+");
  } else if (const auto power = match_start(text, "Status: D%d ")) {
    if (first(PciFact::kPower, line)) device_.suspended = power->number(0) == 3;
  } else if (const auto sizes = match_start(text, "BAR %d: current size: %w")) {
    ResizableBar bar{sizes->number(0), parse_lspci_size(sizes->text(1)).value_or(0), 0};
    for (const std::string_view size : split(sizes->rest, ' ')) {
      constexpr uint64_t kLargestReal = uint64_t{128} << 40;
      if (const auto bytes = parse_lspci_size(size); bytes <= kLargestReal)
        bar.max_size_bytes = std::max(bar.max_size_bytes, bytes.value_or(0));
    }
    if (in_virtual_resizable_bar_ || bar.size_bytes == 0) return true;
    if (device_.resizable_bar && device_.resizable_bar->max_size_bytes >= bar.max_size_bytes) return true;
    device_.resizable_bar = bar;
    line.cite(device_.evidence[PciFact::kResizableBar]);
  } else {
    return false;
  }
  return true;
}

PciDevice LspciBlock::finish() {
  if (!config_.empty()) {
    const PciDevice decoded = decode_config_space(
        device_.address, config_, [&](size_t offset) { return config_lines_.at(offset / kHexLineBytes); });
    if (decoded.class_code) device_.class_code = decoded.class_code;
    if (decoded.vendor_id) device_.vendor_id = decoded.vendor_id;
    fill_gaps(device_, decoded);
  }
  return std::move(device_);
}

}  // namespace gpudiag
