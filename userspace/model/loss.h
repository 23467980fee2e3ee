// The counters of what was dropped, skipped or cut off. Their names are in JSON, captures and metrics, so
// none may change. Counts are kept by name, because a stored file may hold the names of another version.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "wire/loss_names.h"

// Each row has the constant, the name, what the lost data was about, and what is counted.
// clang-format off
#define GPUDIAG_LOSS_COUNTERS(ROW) \
  /* Inside the recorded program. */ \
  ROW(kCuptiDroppedRecords, wire::kCuptiDroppedRecords, kProgram, \
      "records that did not fit CUPTI's buffers") \
  ROW(kCuptiUnfinishedRecords, wire::kCuptiUnfinishedRecords, kProgram, \
      "GPU work that had not finished when the program ended") \
  ROW(kCuptiWaitsWithoutStream, wire::kCuptiWaitsWithoutStream, kProgram, \
      "waits and event records whose stream is unknown") \
  ROW(kCuptiLinkCountersStopped, wire::kCuptiLinkCountersStopped, kMachine, \
      "times that an error stopped the GPU's byte counters") \
  ROW(kCuptiLinkCounterOverflows, wire::kCuptiLinkCounterOverflows, kMachine, \
      "times that the GPU's byte counters filled their buffer") \
  ROW(kNvtxDroppedRecords, wire::kNvtxDroppedRecords, kProgram, \
      "NVTX records that did not fit their buffer") \
  ROW(kSampleUntimedWindows, wire::kSampleUntimedWindows, kProgram, \
      "windows of a sample whose work could not be timed") \
  ROW(kSpoolDroppedRecords, wire::kSpoolDroppedRecords, kProgram, \
      "records that the program could not write to its spool") \
  ROW(kPcBufferOverflows, wire::kPcBufferOverflows, kProgram, \
      "times that the GPU's buffer of samples was full") \
  ROW(kPcDroppedSamples, wire::kPcDroppedSamples, kProgram, "samples that the GPU dropped") \
  ROW(kPcFailedReads, wire::kPcFailedReads, kProgram, "times that the GPU's samples could not be read") \
  ROW(kPcUnreadInstructions, wire::kPcUnreadInstructions, kProgram, \
      "instructions whose samples were unread at the end") \
  ROW(kDivergenceDroppedRecords, wire::kDivergenceDroppedRecords, kProgram, \
      "counts of instructions that the GPU dropped") \
  ROW(kDivergenceFailedReads, wire::kDivergenceFailedReads, kProgram, \
      "times that the counts of instructions could not be read") \
  ROW(kDivergenceUncountedKernels, wire::kDivergenceUncountedKernels, kProgram, \
      "kernels whose instructions were not counted") \
  /* In the collector. */ \
  ROW(kSpoolDamagedBytes, "spool.damaged_bytes", kProgram, "bytes of a spool that could not be decoded") \
  ROW(kSpoolInvalidRecords, "spool.invalid_records", kProgram, "records of a spool with impossible values") \
  ROW(kSpoolUnknownRecords, "spool.unknown_records", kProgram, \
      "records of a kind that this version does not know") \
  ROW(kSpoolTornBytes, "spool.torn_bytes", kProgram, "bytes of a spool's last, partly written chunk") \
  ROW(kSpoolUnfinishedProcesses, "spool.unfinished_processes", kProgram, \
      "processes that ended without writing their last records") \
  ROW(kNvtxUnmatchedEnds, "nvtx.unmatched_ends", kProgram, "ends of NVTX ranges that have no start") \
  ROW(kProfileMissingCubins, "profile.missing_cubins", kProgram, \
      "pieces of sampled GPU code whose image was not saved") \
  ROW(kHostTornSamples, "host.torn_samples", kMachine, \
      "samples of a Python stack that kept changing while it was read") \
  ROW(kSchedulerDroppedEvents, "scheduler.dropped_events", kMachine, \
      "context switches that did not fit the kernel's buffer") \
  /* Of the kernel's GPU scheduler, recorded or imported. */ \
  ROW(kTraceDroppedEvents, "trace.dropped_events", kMachine, \
      "trace events that were overwritten before they were read, or could not be understood") \
  ROW(kTraceUnpairedJobs, "trace.unpaired_jobs", kMachine, "jobs of which an event is missing") \
  ROW(kTraceExcessJobs, "trace.excess_jobs", kMachine, "oldest jobs of a sample that held too many") \
  ROW(kTraceTruncatedFiles, "trace.truncated_files", kMachine, "trace files that end early") \
  /* In a capture or an imported trace. */ \
  ROW(kCaptureUnfinished, "capture.unfinished", kProgram, "the collector was killed, or is still recording") \
  ROW(kCaptureEvictedRecords, "capture.evicted_records", kProgram, \
      "oldest records, dropped to stay under --max-size") \
  ROW(kCaptureUnwrittenRecords, "capture.unwritten_records", kProgram, \
      "records that could not be written to the file") \
  ROW(kCaptureCutTables, "capture.cut_tables", kProgram, "tables that could not be read to their end") \
  ROW(kCaptureOrphanedRecords, "capture.orphaned_records", kProgram, \
      "records that refer to something that was cut off") \
  ROW(kFileMissingBytes, "file.missing_bytes", kProgram, "bytes missing from the end of a SQLite file") \
  ROW(kFolderUnreadFiles, "folder.unread_files", kProgram, \
      "files that are named like the traces beside them, but are empty or no trace") \
  ROW(kNsysCutTables, "nsys.cut_tables", kProgram, "tables that could not be read to their end") \
  ROW(kNsysInvalidRecords, "nsys.invalid_records", kProgram, \
      "records with no time, or an impossible time or size") \
  ROW(kNsysUnfinishedRanges, "nsys.unfinished_ranges", kProgram, "NVTX ranges that never ended") \
  ROW(kKinetoInvalidEvents, "kineto.invalid_events", kProgram, \
      "events with no time, or an impossible time or size") \
  ROW(kKinetoTruncatedFiles, "kineto.truncated_files", kProgram, "JSON files that end early") \
  ROW(kKinetoTornBytes, "kineto.torn_bytes", kProgram, "bytes of a file's last, partial event") \
  ROW(kRocprofInvalidRecords, "rocprof.invalid_records", kProgram, \
      "records with no time, or an impossible time or size") \
  ROW(kRocprofCutTables, "rocprof.cut_tables", kProgram, "tables that could not be read to their end") \
  ROW(kRocprofTruncatedFiles, "rocprof.truncated_files", kProgram, "JSON files that end early") \
  /* While watching the machine. */ \
  ROW(kMachineDroppedEvents, "machine.dropped_events", kMachine, \
      "events that came faster than they were taken") \
  ROW(kMachineDroppedSamples, "machine.dropped_samples", kMachine, \
      "samples that came faster than they were taken") \
  ROW(kKernelLogOverwrittenRecords, "kernel_log.overwritten_records", kMachine, \
      "kernel messages that were overwritten before they were read") \
  ROW(kModuleOverwrittenEvents, "module.overwritten_events", kMachine, \
      "events of the module that were overwritten before they were read") \
  ROW(kNvmlUnknownTrafficIntervals, "nvml.unknown_traffic_intervals", kMachine, \
      "intervals in which the GPU's byte counters may have wrapped") \
  ROW(kOutputDroppedEvents, "output.dropped_events", kMachine, \
      "events that standard output was too slow to take") \
  ROW(kLogUnwrittenLines, "log.unwritten_lines", kMachine, "lines that could not be written to the log") \
  ROW(kMonitorLogDamagedLines, "monitor_log.damaged_lines", kMachine, \
      "lines of a monitor log that could not be read") \
  /* In the doctor's input. */ \
  ROW(kUnreadableFiles, "files", kMachine, "files of a snapshot that could not be read") \
  ROW(kUnrecognisedFiles, "unrecognised_files", kMachine, "files with nothing that the doctor reads") \
  ROW(kNestedArchives, "nested_archives", kMachine, "archives that lie too deep inside others") \
  ROW(kEndsOfCutFiles, "ends_of_cut_files", kMachine, "compressed files that end early") \
  ROW(kEndsOfLongLines, "ends_of_long_lines", kMachine, "lines that were too long to read to their end") \
  ROW(kExcessSysfsFiles, "sysfs_files", kMachine, "sysfs files beyond the number that is kept") \
  ROW(kExcessDevices, "devices", kMachine, "devices beyond the number that is kept") \
  ROW(kExcessGpus, "gpus", kMachine, "GPUs beyond the number that is judged") \
  ROW(kExcessKernelEvents, "kernel_events", kMachine, "kernel messages beyond the number that is kept") \
  ROW(kOldestBoots, "oldest_boots", kMachine, "boots before the latest ones that are kept")
// clang-format on

namespace gpudiag {

namespace loss {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared.
#define GPUDIAG_LOSS_NAME(constant, name, subject, meaning) constexpr const char* constant = name;
GPUDIAG_LOSS_COUNTERS(GPUDIAG_LOSS_NAME)
#undef GPUDIAG_LOSS_NAME
}  // namespace loss

enum class LossSubject {
  kProgram,  // Records of what the program did.
  kMachine,  // Readings and events of the machine.
};

struct LossCounter {
  std::string_view name;
  LossSubject subject;
  std::string_view meaning;
};

#define GPUDIAG_LOSS_ROW(constant, name, subject, meaning) {name, LossSubject::subject, meaning},
inline constexpr LossCounter kLossCounters[] = {GPUDIAG_LOSS_COUNTERS(GPUDIAG_LOSS_ROW)};
#undef GPUDIAG_LOSS_ROW

// A counter of another version may be about anything, so it is taken to be about the program.
constexpr LossCounter loss_counter(std::string_view name) {
  for (const LossCounter& counter : kLossCounters) {
    if (counter.name == name) return counter;
  }
  return {name, LossSubject::kProgram, "counted by another version of gpudiag"};
}

// "spool.torn_bytes: 1,200 (bytes of ...)", safe to print whatever the name is.
std::string describe_loss(std::string_view name, int64_t count);

}  // namespace gpudiag
