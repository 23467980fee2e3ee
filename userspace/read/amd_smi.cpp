#include "read/amd_smi.h"

#include "base/pattern.h"
#include "base/text.h"
#include "machine/sysfs_records.h"

namespace gpudiag {

bool AmdSmiReader::read(const Line& line) {
  const std::string_view text = line.text;
  if (json_.read(line, [this](const AmdJsonField& field) { read_json_field(field); })) return true;
  if (text.size() > 250) return false;
  if (read_failed_query(line)) return true;
  if (text.starts_with('=') &&
      contains_any(text, {"ROCm System Management Interface", "End of ROCm SMI Log"})) {
    in_rocm_smi_ = !contains(text, "End of");
    if (!in_rocm_smi_) end_file();
    return true;
  }
  if (text.starts_with("Expected integer value from monitor")) return had_errors_ = true;
  if (text.starts_with("WARNING: AMD GPU device(s) is/are in a low-power state")) return some_asleep_ = true;
  if ((text.starts_with("GPU ") || text.starts_with("Device ")) && contains(text, " SCLK ") &&
      contains(text, " Temp"))
    return in_table_ = true;
  if (in_table_ && read_table_row(line)) return true;
  if (const auto field = match_start(text, "GPU[%d] : %*: ")) {
    select(field->number(0));
    return read_field(field->text(1), field->rest, line) || in_rocm_smi_;
  }
  if (const auto gpu = match_start(text, "GPU: %d"); gpu && gpu->rest.empty()) {
    select(gpu->number(0));
    return false;
  }
  // amd-smi goes on to other kinds of device, with some of the same fields.
  if (match_start(text, "CPU: %d") || match_start(text, "NIC: %d")) select(std::nullopt);
  if (!index_) return false;
  // A row of --showrasinfo: the block, its status, and the corrected and uncorrectable errors.
  if (const auto block = match_start(text, "UMC ENABLED %d %d"))
    return read_field("TOTAL_UNCORRECTABLE_COUNT", block->text(1), line);
  if (text.ends_with(':')) section_ = text;
  const auto field = match_start(text, "%*: ");
  return field && read_field(field->text(0), field->rest, line);
}

// "GPU[0] : get_name, Error when calling libdrm". Older versions start with "ERROR: 2 GPU[0]: ".
bool AmdSmiReader::read_failed_query(const Line& line) {
  if (!line.text.starts_with("GPU[") && !line.text.starts_with("ERROR: ")) return false;
  const auto gpu = match_anywhere(line.text, "GPU[%d]%*:");
  if (!gpu ||
      !contains_any(gpu->rest, {"Error when calling libdrm", "Unexpected data received",
                                "Unexpected amount of data", "Busy - resources", "Problem accessing a file",
                                "exception was caught", "Unknown error", "I/O Error", "Timeout in API call"}))
    return false;
  had_errors_ = true;
  if (first_failure_.empty()) first_failure_ = line.text;
  // A GPU that works may lack its name, which only needs a newer libdrm, or a minor reading.
  if (!some_asleep_ &&
      contains_any(gpu->rest, {"get_temp", "GPU Utilization", "get_perf_level", "get_memory_usage"}))
    gpus_.complain({.index = gpu->number(0)}, ComplaintKind::kUnreadable, "rocm-smi", line.evidence());
  return true;
}

void AmdSmiReader::read_json_field(const AmdJsonField& field) {
  if (index_ != field.gpu) select(field.gpu);
  section_ = field.section + ":";
  read_field(field.key, field.value, field.line);
}

// 0  2  0x745e,  49070  N/A  N/A  N/A, N/A, 0  None  None  0%  unknown  Unsupported  0%  0%
bool AmdSmiReader::read_table_row(const Line& line) {
  const auto row = match_start(line.text, "%d ");
  if (!row || !contains(line.text, "%")) return false;
  bool has_reading = false;
  std::string_view last;
  for (auto word = match_start(row->rest, "%w"); word; word = match_start(trim(word->rest), "%w")) {
    last = word->text(0);
    const auto number = match_start(last, "%f");
    if (number && (number->rest == "c" || number->rest.ends_with('C') || number->rest == "Mhz"))
      has_reading = true;
  }
  GpuStatus status;
  if (const auto busy = match_start(last, "%d"); busy && has_reading && busy->rest == "%")
    status.utilization_percent = {busy->number(0), line.evidence()};
  gpus_.add({.index = row->number(0)}, std::move(status));
  // Only the first partition of a GPU has its sensors.
  const auto partition = match_anywhere(line.text, ", N/A, %d ");
  if (!has_reading && !some_asleep_ && (had_errors_ || contains(line.text, " unknown ")) &&
      (!partition || partition->number(0) == 0))
    gpus_.complain({.index = row->number(0)}, ComplaintKind::kUnreadable, "rocm-smi", line.evidence());
  return true;
}

bool AmdSmiReader::read_field(std::string_view key, std::string_view value, const Line& line) {
  const auto digits = match_start(value, "%d");
  const std::optional<int> number = digits ? std::optional(digits->number(0)) : std::nullopt;
  const auto lanes = number >= 1 && number <= 32 ? number : std::nullopt;
  if (key == "BDF" || key == "PCI Bus") {
    // Partitions are shown as further functions.
    if (const auto address = parse_pci_address(value)) gpus_.name(address->slot(), line, index_);
  } else if (key == "MARKET_NAME" || key == "Card Series" || key == "Card series") {
    if (value != "N/A" && !value.starts_with("0x")) status_.name = value;
  } else if (key == "GFX_ACTIVITY" || key == "GPU use (%)") {
    status_.utilization_percent = {number, line.evidence()};
  } else if (key == "REPLAY_COUNT" || key == "PCIe Replay Count") {
    // All ones stands for a counter that the GPU lacks.
    if (number && number < INT32_MAX) status_.replays = {*number, line.evidence()};
  } else if (key == "TOTAL_UNCORRECTABLE_COUNT") {
    if (number > 0 && number < INT32_MAX) status_.uncorrectable_errors = {{*number, line.evidence()}};
  } else if (key == "MAX_PCIE_WIDTH") {
    status_.max_width = {lanes, line.evidence()};
  } else if (key == "MAX_PCIE_SPEED") {
    status_.device_max_generation = {parse_sysfs_link_speed(value), line.evidence()};
  } else if (key == "WIDTH" && section_ == "PCIE:") {
    status_.width = {lanes, line.evidence()};
  } else if (key == "SPEED" && section_ == "PCIE:") {
    status_.generation = {parse_sysfs_link_speed(value), line.evidence()};
  } else if (key.ends_with("_THERMAL_VIOLATION_STATUS") || key == "PROCHOT_VIOLATION_STATUS") {
    if (value == "ACTIVE" && status_.slowdowns.empty())
      status_.slowdowns.push_back({"HW Thermal Slowdown", line.evidence()});
  } else {
    return false;
  }
  return has_fields_ = true;
}

void AmdSmiReader::select(std::optional<int> index) {
  if (has_fields_) gpus_.add({.index = index_}, std::move(status_));
  status_ = {};
  has_fields_ = false;
  section_.clear();
  index_ = index;
}

void AmdSmiReader::finish(History& history) {
  gpus_.finish(history);
  if (!first_failure_.empty()) history.gaps.push_back({"rocm-smi", first_failure_, "none"});
}

void AmdSmiReader::end_file() {
  json_.finish([this](const AmdJsonField& field) { read_json_field(field); });
  select(std::nullopt);
  in_rocm_smi_ = in_table_ = had_errors_ = some_asleep_ = false;
}

}  // namespace gpudiag
