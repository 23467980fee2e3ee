#include "render/query/views.h"

#include <fmt/core.h>

namespace gpudiag::query {
namespace {

// In every view, `r` is the record.
#define GPUDIAG_INTERVAL "r.start_ns, r.end_ns, r.end_ns - r.start_ns AS duration_ns, "
// As GpuNumbers has it.
#define GPUDIAG_GPU_NUMBER \
  "iif((SELECT count(DISTINCT ordinal) = count(*) FROM device), d.ordinal, d.id) AS device"
#define GPUDIAG_ON_GPU "s.process, " GPUDIAG_GPU_NUMBER ", s.number AS stream, r.correlation, r.graph"
#define GPUDIAG_JOIN_GPU " JOIN stream s ON s.id = r.stream JOIN device d ON d.id = s.device"
#define GPUDIAG_JOIN_THREAD " JOIN thread t ON t.id = r.thread JOIN string n ON n.id = r.name"

constexpr View kViews[] = {
    {"kernels", "Every kernel that ran",
     "SELECT r.rowid AS id, n.text AS name, short_name(n.text) AS short_name, " GPUDIAG_INTERVAL
         GPUDIAG_ON_GPU
     ", h.grid_x, h.grid_y, h.grid_z, h.block_x, h.block_y, h.block_z, h.registers, h.shared_bytes"
     " FROM kernel r JOIN kernel_shape h ON h.id = r.shape JOIN string n ON n.id = h.name" GPUDIAG_JOIN_GPU},
    {"copies", "Every copy, page migrations included",
     "SELECT r.rowid AS id, " GPUDIAG_INTERVAL GPUDIAG_ON_GPU
     ", r.direction, r.bytes, r.source, r.destination, 'pageable' IN (r.source, r.destination) AS pageable,"
     " r.migration, r.bytes * 1e9 / (r.end_ns - r.start_ns) AS bytes_per_s FROM copy r" GPUDIAG_JOIN_GPU},
    {"memsets", "Every memset",
     "SELECT r.rowid AS id, " GPUDIAG_INTERVAL GPUDIAG_ON_GPU ", r.bytes FROM memset r" GPUDIAG_JOIN_GPU},
    {"graphs", "Graph replays that were traced as a whole",
     "SELECT r.rowid AS id, " GPUDIAG_INTERVAL GPUDIAG_ON_GPU " FROM graph_run r" GPUDIAG_JOIN_GPU},
    {"operations", "All GPU work: the four views above in one",
     "SELECT 'kernel' AS kind, name, start_ns, end_ns, duration_ns, process, device, stream, correlation,"
     " graph, NULL AS bytes FROM kernels UNION ALL"
     " SELECT 'copy', direction, start_ns, end_ns, duration_ns, process, device, stream, correlation, graph,"
     " bytes FROM copies UNION ALL"
     " SELECT 'memset', 'memset', start_ns, end_ns, duration_ns, process, device, stream, correlation, graph,"
     " bytes FROM memsets UNION ALL"
     " SELECT 'graph', 'graph ' || graph, start_ns, end_ns, duration_ns, process, device, stream,"
     " correlation, graph, NULL FROM graphs"},
    {"calls", "Runtime and driver calls",
     "SELECT r.rowid AS id, n.text AS name, " GPUDIAG_INTERVAL
     "t.process, t.tid, r.correlation FROM call r" GPUDIAG_JOIN_THREAD},
    {"launches", "Each kernel whose launch call is known, with that call and its main cause of delay",
     "SELECT k.id, k.name, k.short_name, c.name AS call, c.start_ns AS call_start_ns,"
     " c.end_ns AS call_end_ns, k.start_ns, k.end_ns, k.duration_ns, k.start_ns - c.start_ns AS latency_ns,"
     " c.process, c.tid, k.device, k.stream, k.correlation, k.graph, l.cause"
     " FROM launch l JOIN kernels k ON k.id = l.kernel JOIN calls c ON c.id = l.call"},
    {"causes", "The parts of each launch's latency; id is the launch's",
     "SELECT kernel AS id, cause, time_ns FROM launch_cause"},
    {"steps",
     "The steps that each process repeats on each GPU; role is steady, warm-up, pause or other-phase",
     "SELECT r.number, " GPUDIAG_INTERVAL "r.process, " GPUDIAG_GPU_NUMBER
     ", r.kernels, r.gpu_ns, r.phase, r.role, nullif(r.marked_by, '') AS marked_by FROM found_step r"
     " JOIN device d ON d.id = r.device"},
    {"syncs", "Waits of the host, or of a stream for an event",
     "SELECT r.kind, " GPUDIAG_INTERVAL "r.process, " GPUDIAG_GPU_NUMBER
     ", s.number AS stream, r.correlation, r.event FROM sync r"
     " LEFT JOIN stream s ON s.id = r.stream LEFT JOIN device d ON d.id = s.device"},
    {"ranges", "NVTX ranges and profiler annotations",
     "SELECT n.text AS name, o.text AS domain, " GPUDIAG_INTERVAL
     "t.process, t.tid FROM nvtx_range r" GPUDIAG_JOIN_THREAD " JOIN string o ON o.id = r.domain"},
    {"host_spans", "What threads were inside, sampled or traced, and for how much of it their GPUs idled",
     "SELECT r.kind, n.text AS name, " GPUDIAG_INTERVAL
     "t.process, t.tid, r.sample_gap_us > 0 AS sampled, iif(r.sample_gap_us > 0, NOT r.library, NULL) AS own,"
     " i.gpu_idle_ns, i.without_cpu_ns FROM host_span r JOIN span_idleness i ON i.span = "
     "r.rowid" GPUDIAG_JOIN_THREAD},
    {"allocations", "Allocations and releases of memory",
     "SELECT r.time_ns, r.process, " GPUDIAG_GPU_NUMBER ", r.memory, r.address, r.bytes, r.released,"
     " r.correlation FROM allocation r LEFT JOIN device d ON d.id = r.device"},
    {"overheads", "Module loading, full command buffers and the cost of tracing",
     "SELECT r.kind, " GPUDIAG_INTERVAL
     "r.process, t.tid, r.correlation FROM overhead r LEFT JOIN thread t ON t.id = r.thread"},
    {"jobs", "Jobs of the kernel's GPU scheduler, which are not kernels, and the parts of their waits",
     "SELECT r.rowid AS id, r.pid, n.text AS name, r.own, " GPUDIAG_GPU_NUMBER
     ", g.text AS ring, " GPUDIAG_INTERVAL "r.handed_ns, r.finished, w.wait_ns, w.on_gpu_ns, w.host_ns, "
     "w.earlier_work_ns, w.other_process_ns, w.rest_ns"
     " FROM job r LEFT JOIN job_wait w ON w.job = r.rowid LEFT JOIN device d ON d.id = r.device"
     " JOIN string n ON n.id = r.name JOIN string g ON g.id = r.ring"},
    {"link_samples", "Traffic, state and errors of the link over time",
     "SELECT " GPUDIAG_INTERVAL GPUDIAG_GPU_NUMBER
     ", d.pci_address, r.rx_bytes, r.tx_bytes, r.rx_percent, r.tx_percent, r.generation,"
     " r.width, r.replays, r.recoveries, r.correctable_errors, r.uncorrectable_errors"
     " FROM link_sample r JOIN device d ON d.id = r.device"},
    {"readings", "Load, heat and power over time; a row lasts about a second",
     "SELECT " GPUDIAG_INTERVAL GPUDIAG_GPU_NUMBER
     ", d.pci_address, r.state, r.load, r.busy_percent, r.performance_state,"
     " r.temperature_celsius, r.power_milliwatts, r.hotspot_celsius, r.clock_mhz, r.memory_used_bytes,"
     " r.spilled_bytes, r.program FROM gpu_reading r JOIN device d ON d.id = r.device"},
    {"events", "What the kernel log, the module, sysfs and NVML reported",
     "SELECT r.time_ns, r.source, r.kind, " GPUDIAG_GPU_NUMBER ", a.text AS address, n.text, r.fault"
     " FROM machine_event r LEFT JOIN device d ON d.id = r.device JOIN string a ON a.id = r.address"
     " JOIN string n ON n.id = r.text"},
    {"processes", "The processes, with their rank and file",
     "SELECT id AS process, pid, name, rank, source FROM process"},
    {"devices", "The GPUs that were used",
     "SELECT " GPUDIAG_GPU_NUMBER
     ", name, pci_address, sm_count, threads_per_sm, memory_bytes, link_description,"
     " link_bytes_per_s, ordinal FROM device d"},
};

#undef GPUDIAG_INTERVAL
#undef GPUDIAG_GPU_NUMBER
#undef GPUDIAG_ON_GPU
#undef GPUDIAG_JOIN_GPU
#undef GPUDIAG_JOIN_THREAD

}  // namespace

std::span<const View> views() { return kViews; }

std::string window_condition(std::string_view view, int64_t from_ns, int64_t to_ns) {
  if (view == "processes" || view == "devices") return "1";
  if (view == "allocations" || view == "events")
    return fmt::format("time_ns BETWEEN {} AND {}", from_ns, to_ns);
  std::string touches = fmt::format("end_ns >= {} AND start_ns <= {}", from_ns, to_ns);
  if (view == "causes") return fmt::format("id IN (SELECT id FROM launches WHERE {})", touches);
  if (view != "calls") return touches;
  return fmt::format(
      "({0}) OR (process, correlation) IN "
      "(SELECT process, correlation FROM operations WHERE correlation != 0 AND {0})",
      touches);
}

}  // namespace gpudiag::query
