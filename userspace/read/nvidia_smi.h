// Reads `nvidia-smi -q`, its XML, its default table and its errors, and hands on its CSV and its topology
// matrix.
//
// Most fields are known by their name and the form of their value, not by their section, so that text which
// lost its indentation or went through grep reads the same.
#pragma once

#include "read/nvidia_smi_csv.h"
#include "read/nvidia_smi_matrix.h"
#include "read/nvidia_smi_xml.h"

namespace gpudiag {

class NvidiaSmiReader {
 public:
  // Returns whether the line is one of nvidia-smi's.
  bool read(const Line& line);
  void note_command(std::string_view command) { csv_.note_command(command); }
  void end_file();

  // After every other reader: readings without an address go to the machine's only NVIDIA GPU.
  void finish(History& history);

 private:
  enum class Section { kOther, kMemory, kBar1, kVolatile, kVolatileDoubleBit, kFabric };

  // `text` is that of the line, or what one of its XML elements stands for.
  bool read_text(std::string_view text, const Line& line);
  bool read_heading(std::string_view text, const Line& line);
  bool read_table_row(const Line& line);
  bool read_failed_field(std::string_view key, std::string_view value, const Line& line);
  bool read_link_field(std::string_view key, std::string_view value, const Line& line);
  bool read_load_field(std::string_view key, std::string_view value, const Line& line);
  bool read_memory_field(std::string_view key, std::string_view value, const Line& line);
  void name_gpu(PciAddress address, const Line& line);
  void close_block();

  GpuStatus block_;
  bool block_has_fields_ = false;
  std::optional<PciAddress> address_;
  Section section_ = Section::kOther;
  std::optional<PciAddress> table_gpu_;
  GpuStatus table_status_;
  GpuList gpus_{kVendorNvidia};
  NvidiaCsvReader csv_;
  NvidiaMatrixReader matrix_;
  NvidiaXmlTranslator xml_;
  std::map<PciAddress, Evidence> lost_;
  std::map<PciAddress, Evidence> unpowered_;
  bool virtual_machine_ = false;
};

// NVML's complaint, as nvidia-smi and the programs that use NVML word it.
bool reports_library_mismatch(std::string_view text);

// nvidia-smi cannot reach the driver, a GPU or one of its sensors.
bool reports_driver_failure(std::string_view text);
}  // namespace gpudiag
