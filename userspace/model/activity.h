// What a GPU program did. Times are nanoseconds from the capture's origin, and can be negative.
// Records refer to each other by position in the Capture's vectors.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "model/string_table.h"

namespace gpudiag {

using ProcessId = uint32_t;
using DeviceId = uint32_t;
using ThreadId = uint32_t;
using StreamId = uint32_t;
using ShapeId = uint32_t;

// Stands for an absent reference, in the fields that say so.
constexpr uint32_t kNoId = std::numeric_limits<uint32_t>::max();
constexpr int64_t kNoTime = std::numeric_limits<int64_t>::min();

// Ties GPU work to the API call that issued it. Unique only within a process, where it grows in call order; 0
// is none.
using Correlation = uint32_t;

struct Process {
  int64_t pid = 0;
  std::string name;
  std::string source;           // The name of the file that it was imported from, if any.
  std::optional<int64_t> rank;  // In a distributed job.
};

struct Thread {
  ProcessId process = 0;
  int64_t tid = 0;
  std::string name;
};

struct Device {
  int64_t ordinal = 0;  // CUDA's number for it, in the first process that used it.
  std::string name;
  std::string pci_address;  // "0000:01:00.0"; empty if unknown.
  std::optional<int64_t> sm_count;
  std::optional<int64_t> threads_per_sm;
  std::optional<int64_t> memory_bytes;
  // What the path to the host allows at its best.
  std::optional<int64_t> link_generation;
  std::optional<int64_t> link_width;
  std::optional<int64_t> link_bytes_per_s;  // The payload rate to expect in one direction.
  std::string link_description;             // "PCIe 5.0 x16", "Thunderbolt 40 Gb/s"
  std::string link_path;                    // One line for each hop from the CPU down; empty if unknown.
  // From a launch call's end to the end of the wait for it, less the kernel, with the link idle. Measured
  // outside the run, for runs in which the link never is.
  std::optional<int64_t> idle_round_trip_ns;
};

enum class StreamKind : uint8_t {
  kUnknown,
  kLegacyDefault,  // Waits for, and holds up, every blocking stream of its context.
  kBlocking,
  kNonBlocking,
};

struct Stream {
  ProcessId process = 0;
  DeviceId device = 0;
  int64_t context = 0;
  int64_t number = 0;
  StreamKind kind = StreamKind::kUnknown;
};

// What repeated launches have in common. A size of 0 is unknown.
struct KernelShape {
  StringId name = 0;  // Demangled, in full.
  uint32_t grid_x = 0, grid_y = 0, grid_z = 0;
  uint32_t block_x = 0, block_y = 0, block_z = 0;
  uint32_t registers = 0;
  uint32_t shared_bytes = 0;

  auto operator<=>(const KernelShape&) const = default;
};

struct Kernel {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StreamId stream = 0;
  Correlation correlation = 0;
  ShapeId shape = 0;
  uint32_t graph = 0;  // Not 0 for a node of a graph replay, which shares the replay's correlation.
  int64_t queued_ns = kNoTime;
  int64_t submitted_ns = kNoTime;
};

enum class CopyDirection : uint8_t { kOther, kHostToDevice, kDeviceToHost, kDeviceToDevice, kPeer };
enum class MemoryKind : uint8_t { kUnknown, kPageable, kPinned, kDevice, kManaged };

struct Copy {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StreamId stream = 0;
  Correlation correlation = 0;
  int64_t bytes = 0;
  CopyDirection direction = CopyDirection::kOther;
  MemoryKind source = MemoryKind::kUnknown;
  MemoryKind destination = MemoryKind::kUnknown;
  bool migration = false;  // Unified memory moved these pages; no call asked for it.
  uint32_t graph = 0;

  bool crosses_link() const {
    return direction == CopyDirection::kHostToDevice || direction == CopyDirection::kDeviceToHost;
  }
  bool pageable() const { return source == MemoryKind::kPageable || destination == MemoryKind::kPageable; }
};

struct Memset {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StreamId stream = 0;
  Correlation correlation = 0;
  int64_t bytes = 0;
  uint32_t graph = 0;
};

// A graph replay that was traced as a whole, without its nodes.
struct GraphRun {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StreamId stream = 0;
  Correlation correlation = 0;
  uint32_t graph = 0;
};

// A runtime or driver call. Where one wraps the other under the same correlation, both may be present.
struct Call {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ThreadId thread = 0;
  Correlation correlation = 0;
  StringId name = 0;  // Without a version suffix: "cudaLaunchKernel".
};

// A place in a stream's order, marked by cudaEventRecord.
struct EventRecord {
  StreamId stream = 0;
  Correlation correlation = 0;
  int64_t event = 0;
};

enum class SyncKind : uint8_t {
  kUnknown,
  kEvent,            // The host waits for an event.
  kStreamWaitEvent,  // The stream waits for the last EventRecord of `event` before this call; the host does
                     // not.
  kStream,           // The host waits for a stream.
  kContext,          // The host waits for the whole device.
};

struct Sync {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ProcessId process = 0;
  Correlation correlation = 0;
  SyncKind kind = SyncKind::kUnknown;
  StreamId stream = kNoId;  // Or kNoId.
  int64_t event = 0;
};

struct Allocation {
  int64_t time_ns = 0;
  ProcessId process = 0;
  DeviceId device = kNoId;  // Or kNoId.
  Correlation correlation = 0;
  int64_t address = 0;
  int64_t bytes = 0;
  MemoryKind memory = MemoryKind::kUnknown;
  bool release = false;
};

// An NVTX range or a profiler's user annotation.
struct Range {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ThreadId thread = 0;  // Where it started.
  StringId name = 0;
  StringId domain = 0;
};

enum class HostSpanKind : uint8_t {
  kOperator,    // "aten::mm"
  kPython,      // "train.py(88): train_step", "<built-in function len>", "Python GC"
  kSystemCall,  // A call of the C library that can block: "read", "pthread_cond_wait"
  kNative,      // A sampled frame of compiled code: "solver.cpp(41): relax", "memcpy", "[libcuda.so.1]"
};

// What a thread was inside, besides its calls and ranges. Those of one thread nest by time.
struct HostSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ThreadId thread = 0;
  StringId name = 0;    // Without what differs between calls, such as an address or a sequence number.
  StringId inputs = 0;  // An operator's tensors: "float[64,1024], float[1024,1024]". Empty if unknown.
  HostSpanKind kind = HostSpanKind::kOperator;
  bool library = false;  // A sampled frame that is not the program's own code.
  // 0 if it was traced. A sampled span lasts from the first sample that saw it to the first that did not, and
  // samples were meant to be at most this far apart. A frame has a span for each line that it was seen at.
  uint16_t sample_gap_us = 0;
};

// What a trace says about the collective that a call launched. Many collectives have none of these.
struct Collective {
  ProcessId process = 0;
  Correlation correlation = 0;
  StringId name = 0;                  // As the trace has it: "allreduce", "all_gather", "ncclSend"
  std::optional<int64_t> bytes;       // The larger of what one rank puts in and gets out.
  std::optional<int64_t> group_size;  // How many ranks take part.
};

enum class OverheadKind : uint8_t {
  kOther,
  kJit,
  kModuleLoad,
  kFunctionLoad,
  kQueueFull,  // The command buffer was full.
  kProfiler,   // The cost of tracing itself.
};

struct Overhead {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ProcessId process = 0;
  ThreadId thread = kNoId;  // Or kNoId.
  Correlation correlation = 0;
  OverheadKind kind = OverheadKind::kOther;
};

// In a sampled recording, a stretch during which a stream was busy with work from before the window.
struct UntracedWork {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  StreamId stream = 0;
};

// A stretch during which a sampled recording traced a process. A capture without any was traced throughout.
struct TracedWindow {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ProcessId process = 0;
  std::optional<bool> waiting;  // A call waited for the GPU throughout.
  bool is_long = false;         // It was meant to hold several whole steps.
};

// In a sampled recording: all that a process launched in a stretch, traced or not. A graph replay is one.
struct LaunchCount {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  ProcessId process = 0;
  int64_t launches = 0;
};

}  // namespace gpudiag
