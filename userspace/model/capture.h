// Everything known about one run, recorded or imported. Records are in no particular order.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/activity.h"
#include "model/job.h"
#include "model/loss.h"
#include "model/observation.h"
#include "model/profile.h"

namespace gpudiag {

// Readers refuse times further than this from the origin (about two years), so that sums cannot overflow.
constexpr int64_t kMaxTimeNs = int64_t{1} << 56;

// Something the reader of a report should know: a source that was missing, or a warning from the profiler.
struct Note {
  std::string text;
  std::string hint;

  bool operator==(const Note&) const = default;
};

struct CaptureInfo {
  std::string producer;  // "gpudiag 0.1.0", "Nsight Systems 2025.3.1", "Kineto"
  std::string command;
  std::optional<int64_t> origin_utc_ns;
  // When the program was started and ended, if that is known.
  std::optional<int64_t> start_ns;
  std::optional<int64_t> end_ns;
  std::optional<int64_t> exit_status;  // 128 plus the signal, if one ended it.
  std::optional<int64_t> end_signal;   // The first that asked it to end. It may have exited with 0 upon that.
};

struct Capture {
  CaptureInfo info;
  std::map<std::string, int64_t> lost;  // By the names in model/loss.h.
  std::vector<Note> notes;

  // What other records refer to.
  StringTable strings;
  std::vector<Process> processes;
  std::vector<Thread> threads;
  std::vector<Device> devices;
  std::vector<Stream> streams;
  std::vector<KernelShape> shapes;

  std::vector<Kernel> kernels;
  std::vector<Copy> copies;
  std::vector<Memset> memsets;
  std::vector<GraphRun> graph_runs;
  std::vector<Call> calls;
  std::vector<EventRecord> event_records;
  std::vector<Sync> syncs;
  std::vector<Allocation> allocations;
  std::vector<Range> ranges;
  std::vector<HostSpan> host_spans;
  std::vector<Collective> collectives;
  std::vector<Overhead> overheads;
  std::vector<TracedWindow> windows;
  std::vector<UntracedWork> untraced;
  std::vector<LaunchCount> launch_counts;
  std::vector<Job> jobs;
  std::vector<JobGap> job_gaps;

  std::vector<LinkSample> link_samples;
  std::vector<SiblingSample> sibling_samples;
  std::vector<GpuUser> gpu_users;
  std::vector<Preemption> preemptions;
  std::vector<EventRow> events;
  std::vector<BackgroundRow> background;
  std::vector<Watch> watches;
  std::vector<MachineFile> machine_files;
  std::vector<LinkState> link_states;
  std::vector<GpuReading> readings;

  std::vector<LaunchStack> launch_stacks;
  std::vector<StackFrame> stack_frames;
  std::vector<CodeImage> code_images;
  std::vector<SourceLine> source_lines;
  std::vector<InstructionCount> instruction_counts;

  const std::string& name_of(const Kernel& kernel) const { return strings[shapes[kernel.shape].name]; }

  void count_lost(const std::string& counter, int64_t count = 1) {
    if (count > 0) lost[counter] += count;
  }

  // Adds a note, unless the same one is there.
  void add_note(Note note) {
    for (const Note& existing : notes) {
      if (existing == note) return;
    }
    notes.push_back(std::move(note));
  }
};

}  // namespace gpudiag
