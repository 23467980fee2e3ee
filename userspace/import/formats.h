// Tells from its first bytes what a file is.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpudiag {

constexpr size_t kRecognitionBytes = 4096;
constexpr const char* kReadableFormats =
    "gpudiag reads its own captures, Nsight Systems reports and SQLite exports, PyTorch profiler traces, "
    "rocprofv3's JSON and rocpd, and trace-cmd's recordings";
constexpr const char* kRecordHint =
    "run the program under gpudiag record, nsys profile --trace=cuda,nvtx or rocprofv3 --runtime-trace";
constexpr const char* kRocprofHint = "record with rocprofv3 --runtime-trace --output-format json, or rocpd";

enum class FileFormat { kUnknown, kSqlite, kMonitorLog, kRocprofJson, kOtherJson, kNsysReport, kKernelTrace };

FileFormat format_of(std::string_view head, const std::string& path);

// Whether `export --chrome` wrote it. The list of GPUs comes before its mark.
bool is_our_chrome_trace(std::string_view head);

// Names what a file of no known format is, when that is something that people mistake for a trace.
std::optional<Error> describe_lookalike(std::string_view head, const std::string& name);

}  // namespace gpudiag
