#include "import/rocprof/builder.h"

#include <algorithm>
#include <unordered_map>

#include "base/file.h"
#include "base/text.h"
#include "import/calls.h"
#include "import/memo.h"
#include "import/operators.h"
#include "import/overlong.h"
#include "import/timeline.h"
#include "model/capture_index.h"

namespace gpudiag::rocprof {
namespace {

constexpr const char* kFullTraceHint = "record with rocprofv3 --runtime-trace";

enum class Domain { kOther, kHip, kHsa, kRccl, kMarker };

// The lower-case names are those of ROCm Systems Profiler, which also writes rocpd.
Domain domain_of(std::string_view name) {
  if (name.starts_with("HIP_RUNTIME_API") || name == "rocm_hip_api") return Domain::kHip;
  if (name.starts_with("HSA_") || name == "rocm_hsa_api") return Domain::kHsa;
  if (name.starts_with("RCCL_API") || name.starts_with("rocm_rccl")) return Domain::kRccl;
  if (name.starts_with("MARKER_CORE") || name == "rocm_marker_api") return Domain::kMarker;
  return Domain::kOther;
}

// Before ROCm 7, and without HIP, work names no stream. Several queues are then what can run at once.
bool queues_stand_for_streams(const std::deque<Dispatch>& dispatches) {
  std::map<int64_t, int64_t> queue_of_agent;
  bool several = false;
  for (const Dispatch& dispatch : dispatches) {
    if (dispatch.stream != 0) return false;
    several |= queue_of_agent.try_emplace(dispatch.agent, dispatch.queue).first->second != dispatch.queue;
  }
  return several;
}

uint32_t blocks_of(const Dispatch& dispatch, int axis) {
  const uint64_t block = dispatch.block[axis];
  return block == 0 ? 0 : (dispatch.threads[axis] + block - 1) / block;
}

std::pair<int64_t, int64_t> tid_and_start(const Region* region) { return {region->tid, region->start_ns}; }

template <typename Key, typename Value>
const Value& find_or_empty(const std::map<Key, Value>& table, const Key& key) {
  static const Value empty;
  const auto found = table.find(key);
  return found != table.end() ? found->second : empty;
}

class ProcessBuilder {
 public:
  ProcessBuilder(Capture& capture, const Lookups& lookups, const ProcessRecords& records)
      : capture_(capture), index_(capture), lookups_(lookups), records_(records) {
    capture.processes.push_back({records.pid, file_name_of(records.program)});
    process_ = static_cast<ProcessId>(capture.processes.size() - 1);
  }

  // Call this first.
  void add_regions(std::vector<CollectiveCall>& rccl_calls) {
    for (const Region& region : records_.regions) {
      const Operation& operation = find_or_empty(lookups_.operations, region.operation);
      const Domain domain = domain_of(operation.domain);
      if (domain == Domain::kOther || !is_timed(region)) continue;
      if (domain == Domain::kHsa) {
        hsa_calls_[region.correlation] = &region;
      } else if (domain == Domain::kHip) {
        hip_calls_.push_back(&region);
        add_call(region);
      } else if (domain == Domain::kRccl) {
        const Range range{region.start_ns, region.end_ns, thread(region), name(region),
                          capture_.strings.intern("RCCL")};
        capture_.ranges.push_back(range);
        rccl_calls.push_back({range.start_ns, range.end_ns, range.thread, range.name});
      } else if (!operation.name.starts_with("roctxMark") && operation.name != "roctxGetThreadId") {
        const std::string& message = find_or_empty(records_.messages, region.correlation);
        add_marked_range(capture_, {region.start_ns, region.end_ns, thread(region)},
                         message.empty() ? operation.name : message);
      }
    }
    if (!hsa_calls_.empty()) std::ranges::sort(hip_calls_, {}, tid_and_start);
  }

  void add_work() {
    const bool by_queue = queues_stand_for_streams(records_.dispatches);
    // Reserving for each further process would copy all the kernels before it.
    if (capture_.kernels.empty()) capture_.kernels.reserve(records_.dispatches.size());
    for (const Dispatch& dispatch : records_.dispatches) {
      if (!is_timed(dispatch)) continue;
      capture_.kernels.push_back({dispatch.start_ns, dispatch.end_ns,
                                  stream(dispatch.agent, by_queue ? dispatch.queue : dispatch.stream),
                                  launch_of(dispatch), shape(dispatch), dispatch.graph});
    }
    for (const Transfer& transfer : records_.transfers) {
      if (is_timed(transfer)) add_copy(transfer);
    }
  }

 private:
  // A time that could not be taken is 0.
  bool is_timed(const Record& record) {
    if (record.start_ns <= 0) capture_.count_lost(loss::kRocprofInvalidRecords);
    return record.start_ns > 0;
  }

  ThreadId thread(const Region& region) {
    return threads_.get({region.tid}, [&] { return index_.thread(process_, region.tid); });
  }

  StringId name(const Region& region) {
    return names_.get({region.operation.first, region.operation.second}, [&] {
      return capture_.strings.intern(find_or_empty(lookups_.operations, region.operation).name);
    });
  }

  void add_call(const Region& region) {
    capture_.calls.push_back(
        {region.start_ns, region.end_ns, thread(region), region.correlation, name(region)});
  }

  // Where HSA is traced too, work belongs to the HSA call inside the HIP call that the program made. Without
  // HIP, as in OpenMP, the HSA call is the launch.
  Correlation launch_of(const Record& work) {
    const auto found = hsa_calls_.find(work.correlation);
    if (found == hsa_calls_.end()) return work.correlation;
    const Region& inner = *found->second;
    const auto next = std::ranges::upper_bound(hip_calls_, tid_and_start(&inner), {}, tid_and_start);
    if (next != hip_calls_.begin() && next[-1]->tid == inner.tid && next[-1]->end_ns >= inner.end_ns)
      return next[-1]->correlation;
    add_call(inner);
    hsa_calls_.erase(found);
    return work.correlation;
  }

  StreamId stream(int64_t agent, int64_t number) {
    return streams_.get({agent, number}, [&] {
      const DeviceId device = devices_.get({agent}, [&] {
        capture_.devices.push_back(find_or_empty(lookups_.agents, agent).device);
        return static_cast<DeviceId>(capture_.devices.size() - 1);
      });
      return index_.stream(process_, device, 0, number);
    });
  }

  ShapeId shape(const Dispatch& d) {
    const auto add = [&] {
      const Symbol& symbol = find_or_empty(lookups_.symbols, d.symbol);
      const std::string text = symbol.name.empty() ? fmt::format("kernel_{}", d.symbol) : symbol.name;
      return index_.shape({capture_.strings.intern(text), blocks_of(d, 0), blocks_of(d, 1), blocks_of(d, 2),
                           d.block[0], d.block[1], d.block[2], symbol.registers, d.shared_bytes});
    };
    return shapes_.get({d.symbol, d.threads[0], d.threads[1], d.threads[2], d.block[0], d.block[1],
                        d.block[2], d.shared_bytes},
                       add);
  }

  void add_copy(const Transfer& transfer) {
    const std::string& operation = find_or_empty(lookups_.operations, transfer.operation).name;
    if (operation.ends_with("HOST_TO_HOST")) return;
    Copy copy{transfer.start_ns, transfer.end_ns, 0, launch_of(transfer), transfer.bytes};
    copy.graph = transfer.graph;
    if (operation.ends_with("HOST_TO_DEVICE")) copy.direction = CopyDirection::kHostToDevice;
    if (operation.ends_with("DEVICE_TO_HOST")) copy.direction = CopyDirection::kDeviceToHost;
    if (operation.ends_with("DEVICE_TO_DEVICE")) {
      copy.direction = transfer.source_agent == transfer.destination_agent ? CopyDirection::kDeviceToDevice
                                                                           : CopyDirection::kPeer;
    }
    if (contains(operation, "DEVICE_TO")) copy.source = MemoryKind::kDevice;
    if (contains(operation, "TO_DEVICE")) copy.destination = MemoryKind::kDevice;
    const bool from_gpu =
        copy.source == MemoryKind::kDevice || find_or_empty(lookups_.agents, transfer.source_agent).is_gpu;
    copy.stream = stream(from_gpu ? transfer.source_agent : transfer.destination_agent, transfer.stream);
    capture_.copies.push_back(copy);
  }

  Capture& capture_;
  CaptureIndex index_;
  const Lookups& lookups_;
  const ProcessRecords& records_;
  ProcessId process_ = 0;
  IdMemo<1> threads_, devices_;
  IdMemo<2> names_, streams_;
  IdMemo<8> shapes_;
  std::vector<const Region*> hip_calls_;
  std::unordered_map<Correlation, const Region*> hsa_calls_;
};

}  // namespace

void Builder::add(const Lookups& lookups, const ProcessRecords& process) {
  machines_.insert(lookups.machine);
  ProcessBuilder builder(capture_, lookups, process);
  builder.add_regions(rccl_calls_);
  builder.add_work();
}

NamedCapture Builder::finish(bool cut_short) {
  capture_.info.producer = "rocprofv3";
  attach_collectives(capture_, fold_nccl_groups(std::move(rccl_calls_), capture_.strings));
  drop_impossible_records(capture_, loss::kRocprofInvalidRecords);
  const int64_t first_ns = time_span_of(capture_).value_or(TimeSpan{}).first_ns;
  shift_times(capture_, -first_ns);
  infer_syncs_from_calls(capture_);
  infer_graphs_from_calls(capture_);
  clip_overlong_kernels(capture_);

  if (machines_.size() > 1) {
    capture_.add_note({"The file joins several machines, whose clocks have nothing in common",
                       "compare durations across processes, not moments"});
  }
  if (!cut_short && capture_.calls.empty() && !capture_.kernels.empty()) {
    capture_.add_note(
        {"The trace has no HIP calls, so it cannot show why the GPU waited for the host", kFullTraceHint});
  }
  explain_missing_kernels(capture_, cut_short ? Note{"the file is cut short", "copy the file again"}
                                              : Note{"none ran, or they were not traced", kFullTraceHint});
  NamedCapture result{.capture = std::move(capture_)};
  if (machines_.size() == 1 && !machines_.begin()->empty() && first_ns > 0)
    result.boot_clock = {*machines_.begin(), first_ns};
  return result;
}

}  // namespace gpudiag::rocprof
