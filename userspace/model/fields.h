// Describes every table and field of a Capture once, for code that treats them all alike: the store, merging,
// CSV. These names are the stored schema. Add fields at will; never rename or remove one.
#pragma once

#include <array>
#include <concepts>
#include <string_view>

#include "model/capture.h"

namespace gpudiag {

// What a field's number means. The `Optional` roles allow kNoTime or kNoId.
enum class Role {
  kValue,
  kTime,
  kOptionalTime,
  kString,
  kProcess,
  kThread,
  kOptionalThread,
  kDevice,
  kOptionalDevice,
  kStream,
  kOptionalStream,
  kShape,
};

template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

// Each visit_fields calls `field(name, member, role)` for every member.

void visit_interval(auto& r, auto&& field) {
  field("start_ns", r.start_ns, Role::kTime);
  field("end_ns", r.end_ns, Role::kTime);
}

void visit_gpu_work(auto& r, auto&& field) {
  visit_interval(r, field);
  field("stream", r.stream, Role::kStream);
  field("correlation", r.correlation, Role::kValue);
  field("graph", r.graph, Role::kValue);
}

void visit_fields(Is<CaptureInfo> auto& r, auto&& field) {
  field("producer", r.producer, Role::kValue);
  field("command", r.command, Role::kValue);
  field("origin_utc_ns", r.origin_utc_ns, Role::kValue);
  field("start_ns", r.start_ns, Role::kTime);
  field("end_ns", r.end_ns, Role::kTime);
  field("exit_status", r.exit_status, Role::kValue);
  field("end_signal", r.end_signal, Role::kValue);
}

void visit_fields(Is<Note> auto& r, auto&& field) {
  field("text", r.text, Role::kValue);
  field("hint", r.hint, Role::kValue);
}

void visit_fields(Is<Process> auto& r, auto&& field) {
  field("pid", r.pid, Role::kValue);
  field("name", r.name, Role::kValue);
  field("source", r.source, Role::kValue);
  field("rank", r.rank, Role::kValue);
}

void visit_fields(Is<Thread> auto& r, auto&& field) {
  field("process", r.process, Role::kProcess);
  field("tid", r.tid, Role::kValue);
  field("name", r.name, Role::kValue);
}

void visit_fields(Is<Device> auto& r, auto&& field) {
  field("ordinal", r.ordinal, Role::kValue);
  field("name", r.name, Role::kValue);
  field("pci_address", r.pci_address, Role::kValue);
  field("sm_count", r.sm_count, Role::kValue);
  field("threads_per_sm", r.threads_per_sm, Role::kValue);
  field("memory_bytes", r.memory_bytes, Role::kValue);
  field("link_generation", r.link_generation, Role::kValue);
  field("link_width", r.link_width, Role::kValue);
  field("link_bytes_per_s", r.link_bytes_per_s, Role::kValue);
  field("link_description", r.link_description, Role::kValue);
  field("link_path", r.link_path, Role::kValue);
  field("idle_round_trip_ns", r.idle_round_trip_ns, Role::kValue);
}

void visit_fields(Is<Stream> auto& r, auto&& field) {
  field("process", r.process, Role::kProcess);
  field("device", r.device, Role::kDevice);
  field("context", r.context, Role::kValue);
  field("number", r.number, Role::kValue);
  field("kind", r.kind, Role::kValue);
}

void visit_fields(Is<KernelShape> auto& r, auto&& field) {
  field("name", r.name, Role::kString);
  field("grid_x", r.grid_x, Role::kValue);
  field("grid_y", r.grid_y, Role::kValue);
  field("grid_z", r.grid_z, Role::kValue);
  field("block_x", r.block_x, Role::kValue);
  field("block_y", r.block_y, Role::kValue);
  field("block_z", r.block_z, Role::kValue);
  field("registers", r.registers, Role::kValue);
  field("shared_bytes", r.shared_bytes, Role::kValue);
}

void visit_fields(Is<Kernel> auto& r, auto&& field) {
  visit_gpu_work(r, field);
  field("shape", r.shape, Role::kShape);
  field("queued_ns", r.queued_ns, Role::kOptionalTime);
  field("submitted_ns", r.submitted_ns, Role::kOptionalTime);
}

void visit_fields(Is<Copy> auto& r, auto&& field) {
  visit_gpu_work(r, field);
  field("bytes", r.bytes, Role::kValue);
  field("direction", r.direction, Role::kValue);
  field("source", r.source, Role::kValue);
  field("destination", r.destination, Role::kValue);
  field("migration", r.migration, Role::kValue);
}

void visit_fields(Is<Memset> auto& r, auto&& field) {
  visit_gpu_work(r, field);
  field("bytes", r.bytes, Role::kValue);
}

void visit_fields(Is<GraphRun> auto& r, auto&& field) { visit_gpu_work(r, field); }

void visit_fields(Is<Call> auto& r, auto&& field) {
  visit_interval(r, field);
  field("thread", r.thread, Role::kThread);
  field("correlation", r.correlation, Role::kValue);
  field("name", r.name, Role::kString);
}

void visit_fields(Is<EventRecord> auto& r, auto&& field) {
  field("stream", r.stream, Role::kStream);
  field("correlation", r.correlation, Role::kValue);
  field("event", r.event, Role::kValue);
}

void visit_fields(Is<Sync> auto& r, auto&& field) {
  visit_interval(r, field);
  field("process", r.process, Role::kProcess);
  field("correlation", r.correlation, Role::kValue);
  field("kind", r.kind, Role::kValue);
  field("stream", r.stream, Role::kOptionalStream);
  field("event", r.event, Role::kValue);
}

void visit_fields(Is<Allocation> auto& r, auto&& field) {
  field("time_ns", r.time_ns, Role::kTime);
  field("process", r.process, Role::kProcess);
  field("device", r.device, Role::kOptionalDevice);
  field("correlation", r.correlation, Role::kValue);
  field("address", r.address, Role::kValue);
  field("bytes", r.bytes, Role::kValue);
  field("memory", r.memory, Role::kValue);
  field("released", r.release, Role::kValue);
}

void visit_fields(Is<Range> auto& r, auto&& field) {
  visit_interval(r, field);
  field("thread", r.thread, Role::kThread);
  field("name", r.name, Role::kString);
  field("domain", r.domain, Role::kString);
}

void visit_fields(Is<HostSpan> auto& r, auto&& field) {
  visit_interval(r, field);
  field("thread", r.thread, Role::kThread);
  field("kind", r.kind, Role::kValue);
  field("name", r.name, Role::kString);
  field("inputs", r.inputs, Role::kString);
  field("library", r.library, Role::kValue);
  field("sample_gap_us", r.sample_gap_us, Role::kValue);
}

void visit_fields(Is<Collective> auto& r, auto&& field) {
  field("process", r.process, Role::kProcess);
  field("correlation", r.correlation, Role::kValue);
  field("name", r.name, Role::kString);
  field("bytes", r.bytes, Role::kValue);
  field("group_size", r.group_size, Role::kValue);
}

void visit_fields(Is<Overhead> auto& r, auto&& field) {
  visit_interval(r, field);
  field("process", r.process, Role::kProcess);
  field("thread", r.thread, Role::kOptionalThread);
  field("correlation", r.correlation, Role::kValue);
  field("kind", r.kind, Role::kValue);
}

void visit_fields(Is<UntracedWork> auto& r, auto&& field) {
  visit_interval(r, field);
  field("stream", r.stream, Role::kStream);
}

void visit_fields(Is<TracedWindow> auto& r, auto&& field) {
  visit_interval(r, field);
  field("process", r.process, Role::kProcess);
  field("waiting", r.waiting, Role::kValue);
  field("is_long", r.is_long, Role::kValue);
}

void visit_fields(Is<LaunchCount> auto& r, auto&& field) {
  visit_interval(r, field);
  field("process", r.process, Role::kProcess);
  field("launches", r.launches, Role::kValue);
}

void visit_fields(Is<Job> auto& r, auto&& field) {
  visit_interval(r, field);
  field("handed_ns", r.handed_ns, Role::kOptionalTime);
  field("blocked_ns", r.blocked_ns, Role::kOptionalTime);
  field("ready_ns", r.ready_ns, Role::kOptionalTime);
  field("ring_key", r.ring_key, Role::kValue);
  field("queue_key", r.queue_key, Role::kValue);
  field("pid", r.pid, Role::kValue);
  field("blocker", r.blocker, Role::kValue);
  field("device", r.device, Role::kOptionalDevice);
  field("ring", r.ring, Role::kString);
  field("name", r.name, Role::kString);
  field("own", r.own, Role::kValue);
  field("pid_is_thread", r.pid_is_thread, Role::kValue);
  field("finished", r.finished, Role::kValue);
  field("queued_behind", r.queued_behind, Role::kValue);
  field("handed_alone", r.handed_alone, Role::kValue);
}

void visit_fields(Is<JobGap> auto& r, auto&& field) { visit_interval(r, field); }

void visit_fields(Is<LinkSample> auto& r, auto&& field) {
  visit_interval(r, field);
  field("device", r.device, Role::kDevice);
  field("rx_bytes", r.rx_bytes, Role::kValue);
  field("tx_bytes", r.tx_bytes, Role::kValue);
  field("rx_percent", r.rx_percent, Role::kValue);
  field("tx_percent", r.tx_percent, Role::kValue);
  field("generation", r.generation, Role::kValue);
  field("width", r.width, Role::kValue);
  field("replays", r.replays, Role::kValue);
  field("recoveries", r.recoveries, Role::kValue);
  field("correctable_errors", r.correctable_errors, Role::kValue);
  field("uncorrectable_errors", r.uncorrectable_errors, Role::kValue);
}

void visit_fields(Is<SiblingSample> auto& r, auto&& field) {
  visit_interval(r, field);
  field("device", r.device, Role::kDevice);
  field("name", r.name, Role::kString);
  field("bytes", r.bytes, Role::kValue);
  field("mapped", r.mapped, Role::kValue);
}

void visit_fields(Is<GpuUser> auto& r, auto&& field) {
  visit_interval(r, field);
  field("device", r.device, Role::kDevice);
  field("pid", r.pid, Role::kValue);
  field("name", r.name, Role::kString);
  field("own", r.own, Role::kValue);
  field("sm_percent", r.sm_percent, Role::kValue);
  field("memory_bytes", r.memory_bytes, Role::kValue);
}

void visit_fields(Is<Preemption> auto& r, auto&& field) {
  visit_interval(r, field);
  field("thread", r.thread, Role::kThread);
  field("waited_ns", r.waited_ns, Role::kValue);
}

template <typename Row>
requires std::derived_from<Row, EventRow>
void visit_fields(Row& r, auto&& field) {
  field("time_ns", r.time_ns, Role::kTime);
  field("source", r.source, Role::kValue);
  field("kind", r.kind, Role::kValue);
  field("device", r.device, Role::kOptionalDevice);
  field("address", r.address, Role::kString);
  field("text", r.text, Role::kString);
  field("fault", r.fault, Role::kValue);
  field("record", r.record, Role::kString);
  field("watch", r.watch, Role::kValue);
  field("line", r.line, Role::kValue);
  field("repeats", r.repeats, Role::kValue);
}

void visit_fields(Is<Watch> auto& r, auto&& field) {
  field("began_ns", r.began_ns, Role::kTime);
  field("utc_ns", r.utc_ns, Role::kValue);
  field("uptime_ns", r.uptime_ns, Role::kValue);
  field("interval_ns", r.interval_ns, Role::kValue);
  field("host", r.host, Role::kValue);
  field("boot_id", r.boot_id, Role::kValue);
  field("all_gpus", r.all_gpus, Role::kValue);
  field("ended", r.ended, Role::kValue);
  field("unread_log", r.unread_log, Role::kValue);
  field("unread_log_hint", r.unread_log_hint, Role::kValue);
}

void visit_fields(Is<MachineFile> auto& r, auto&& field) {
  field("watch", r.watch, Role::kValue);
  field("line", r.line, Role::kValue);
  field("folder", r.folder, Role::kValue);
  field("name", r.name, Role::kValue);
  field("content", r.content, Role::kValue);
}

void visit_fields(Is<LinkState> auto& r, auto&& field) {
  field("watch", r.watch, Role::kValue);
  field("line", r.line, Role::kValue);
  field("since_ns", r.since_ns, Role::kTime);
  field("device", r.device, Role::kDevice);
  field("port", r.port, Role::kValue);
  field("lower_end", r.lower_end, Role::kValue);
  field("into_card", r.into_card, Role::kValue);
  field("generation", r.generation, Role::kValue);
  field("width", r.width, Role::kValue);
  field("max_generation", r.max_generation, Role::kValue);
  field("max_width", r.max_width, Role::kValue);
}

void visit_fields(Is<GpuReading> auto& r, auto&& field) {
  field("watch", r.watch, Role::kValue);
  field("line", r.line, Role::kValue);
  visit_interval(r, field);
  field("device", r.device, Role::kDevice);
  field("state", r.state, Role::kValue);
  field("load", r.load, Role::kValue);
  field("driver_answers", r.driver_answers, Role::kValue);
  field("too_hot", r.too_hot, Role::kValue);
  field("power_brake", r.power_brake, Role::kValue);
  field("hardware_slowdown", r.hardware_slowdown, Role::kValue);
  field("repair_pending", r.repair_pending, Role::kValue);
  field("repair_failed", r.repair_failed, Role::kValue);
  field("memory_errors", r.memory_errors, Role::kValue);
  field("busy_percent", r.busy_percent, Role::kValue);
  field("performance_state", r.performance_state, Role::kValue);
  field("temperature_celsius", r.temperature_celsius, Role::kValue);
  field("power_milliwatts", r.power_milliwatts, Role::kValue);
  field("traffic_ns", r.traffic_ns, Role::kValue);
  field("rx_bytes", r.rx_bytes, Role::kValue);
  field("tx_bytes", r.tx_bytes, Role::kValue);
  field("replays", r.replays, Role::kValue);
  field("recoveries", r.recoveries, Role::kValue);
  field("correctable", r.correctable, Role::kValue);
  field("nonfatal", r.nonfatal, Role::kValue);
  field("fatal", r.fatal, Role::kValue);
  field("slowed_ns", r.slowed_ns, Role::kValue);
  field("slowed_clock_mhz", r.slowed_clock_mhz, Role::kValue);
  field("top_clock_mhz", r.top_clock_mhz, Role::kValue);
  field("hotspot_celsius", r.hotspot_celsius, Role::kValue);
  field("clock_mhz", r.clock_mhz, Role::kValue);
  field("memory_used_bytes", r.memory_used_bytes, Role::kValue);
  field("memory_total_bytes", r.memory_total_bytes, Role::kValue);
  field("memory_full", r.memory_full, Role::kValue);
  field("visible_memory_full", r.visible_memory_full, Role::kValue);
  field("spilled_bytes", r.spilled_bytes, Role::kValue);
  field("power_limit_milliwatts", r.power_limit_milliwatts, Role::kValue);
  field("default_power_limit_milliwatts", r.default_power_limit_milliwatts, Role::kValue);
  field("allowed_generation", r.allowed_generation, Role::kValue);
  field("allowed_width", r.allowed_width, Role::kValue);
  field("drives_display", r.drives_display, Role::kValue);
  field("program", r.program, Role::kValue);
  field("program_percent", r.program_percent, Role::kValue);
  field("program_draws", r.program_draws, Role::kValue);
}

void visit_fields(Is<LaunchStack> auto& r, auto&& field) {
  field("process", r.process, Role::kProcess);
  field("correlation", r.correlation, Role::kValue);
  field("stack", r.stack, Role::kValue);
}

void visit_fields(Is<StackFrame> auto& r, auto&& field) {
  field("process", r.process, Role::kProcess);
  field("stack", r.stack, Role::kValue);
  field("depth", r.depth, Role::kValue);
  field("function", r.function, Role::kString);
  field("file", r.file, Role::kString);
  field("line", r.line, Role::kValue);
  field("module", r.module, Role::kString);
}

void visit_fields(Is<CodeImage> auto& r, auto&& field) {
  field("code", r.code, Role::kString);
  field("image", r.image, Role::kValue);
}

void visit_fields(Is<SourceLine> auto& r, auto&& field) {
  field("code", r.code, Role::kString);
  field("file", r.file, Role::kString);
  field("line", r.line, Role::kValue);
  field("text", r.text, Role::kValue);
}

void visit_fields(Is<InstructionCount> auto& r, auto&& field) {
  field("code", r.code, Role::kString);
  field("function", r.function, Role::kString);
  field("offset_bytes", r.offset_bytes, Role::kValue);
  field("counter", r.counter, Role::kString);
  field("count", r.count, Role::kValue);
}

// Calls `table(name, vector)` for the tables that others refer to by position, each after those it refers to.
void visit_entity_tables(Is<Capture> auto& c, auto&& table) {
  table("process", c.processes);
  table("thread", c.threads);
  table("device", c.devices);
  table("stream", c.streams);
  table("kernel_shape", c.shapes);
}

// The same for the tables that grow with the length of the run.
void visit_record_tables(Is<Capture> auto& c, auto&& table) {
  table("kernel", c.kernels);
  table("copy", c.copies);
  table("memset", c.memsets);
  table("graph_run", c.graph_runs);
  table("call", c.calls);
  table("event_record", c.event_records);
  table("sync", c.syncs);
  table("allocation", c.allocations);
  table("nvtx_range", c.ranges);
  table("host_span", c.host_spans);
  table("collective", c.collectives);
  table("overhead", c.overheads);
  table("traced_window", c.windows);
  table("untraced_work", c.untraced);
  table("launch_count", c.launch_counts);
  table("job", c.jobs);
  table("job_gap", c.job_gaps);
  table("link_sample", c.link_samples);
  table("sibling_sample", c.sibling_samples);
  table("gpu_user", c.gpu_users);
  table("preemption", c.preemptions);
  table("machine_event", c.events);
  table("machine_background", c.background);
  table("watch", c.watches);
  table("machine_file", c.machine_files);
  table("link_state", c.link_states);
  table("gpu_reading", c.readings);
  table("launch_stack", c.launch_stacks);
  table("stack_frame", c.stack_frames);
  table("code_image", c.code_images);
  table("source_line", c.source_lines);
  table("instruction_count", c.instruction_counts);
}

// The stored name of each value of an enumeration, in order. The first also stands for names from later
// versions.
template <typename... Names>
constexpr auto name_list(Names... names) {
  return std::array{std::string_view(names)...};
}
constexpr auto names_of(StreamKind) {
  return name_list("unknown", "legacy-default", "blocking", "non-blocking");
}
constexpr auto names_of(CopyDirection) { return name_list("other", "h2d", "d2h", "d2d", "p2p"); }
constexpr auto names_of(MemoryKind) {
  return name_list("unknown", "pageable", "pinned", "device", "managed");
}
constexpr auto names_of(SyncKind) {
  return name_list("unknown", "event", "stream-wait-event", "stream", "context");
}
constexpr auto names_of(HostSpanKind) { return name_list("operator", "python", "system-call", "native"); }
constexpr auto names_of(OverheadKind) {
  return name_list("other", "jit", "module-load", "function-load", "queue-full", "profiler");
}
constexpr auto names_of(GpuState) { return std::to_array(kGpuStateNames); }
constexpr auto names_of(Load) { return name_list("unknown", "idle", "busy"); }
constexpr auto names_of(EventSource) {
  return name_list("kernel-log", "module", "sysfs", "nvml", "tracepoint");
}
constexpr auto names_of(EventCategory) {
  return name_list("other", "xid", "aer-correctable", "aer-nonfatal", "aer-fatal", "link-change",
                   "power-change", "wake", "added", "removed", "thunderbolt", "iommu-fault");
}

template <typename Enum>
requires requires(Enum value) { names_of(value); }
constexpr std::string_view enum_name(Enum value) { return names_of(value)[static_cast<size_t>(value)]; }

}  // namespace gpudiag
