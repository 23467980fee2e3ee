// Reads rocm-smi's table and its "GPU[N] : " lines, and amd-smi's list, static and metric, also as JSON.
#pragma once

#include "read/amd_smi_json.h"
#include "read/gpu_list.h"

namespace gpudiag {

class AmdSmiReader {
 public:
  // Returns whether the line is one of theirs.
  bool read(const Line& line);
  void end_file();
  void finish(History& history);

 private:
  bool read_table_row(const Line& line);
  bool read_field(std::string_view key, std::string_view value, const Line& line);
  void read_json_field(const AmdJsonField& field);
  bool read_failed_query(const Line& line);
  void select(std::optional<int> index);

  GpuList gpus_{kVendorAmdGpu};
  AmdJsonReader json_;
  std::string first_failure_;
  std::optional<int> index_;
  GpuStatus status_;
  bool has_fields_ = false;
  bool in_rocm_smi_ = false;
  bool in_table_ = false;
  bool had_errors_ = false;
  bool some_asleep_ = false;
  std::string section_;
};

}  // namespace gpudiag
