// The spool's records of what the program did.
#include "record/spool_decoder.h"

namespace gpudiag {
namespace {

// The numbers below are CUPTI's.

CopyDirection direction_of(uint32_t kind) {
  using enum CopyDirection;
  constexpr CopyDirection kByKind[] = {
      kOther,          kHostToDevice,   kDeviceToHost,   kHostToDevice, kDeviceToHost, kDeviceToDevice,
      kDeviceToDevice, kDeviceToDevice, kDeviceToDevice, kOther,        kPeer};
  return kind < std::size(kByKind) ? kByKind[kind] : kOther;
}

MemoryKind memory_of(uint32_t kind) {
  using enum MemoryKind;
  constexpr MemoryKind kByKind[] = {kUnknown, kPageable, kPinned, kDevice,
                                    kDevice,  kManaged,  kDevice, kManaged};
  return kind < std::size(kByKind) ? kByKind[kind] : kUnknown;
}

OverheadKind overhead_of(uint32_t kind) {
  using enum OverheadKind;
  constexpr OverheadKind kByHighHalf[] = {kOther,        kProfiler,  kProfiler, kProfiler, kModuleLoad,
                                          kFunctionLoad, kQueueFull, kProfiler, kProfiler};
  if (kind == 1) return kJit;
  return kind >> 16 < std::size(kByHighHalf) ? kByHighHalf[kind >> 16] : kOther;
}

SyncKind sync_of(uint32_t kind) {
  using enum SyncKind;
  constexpr SyncKind kByKind[] = {kUnknown, kEvent, kStreamWaitEvent, kStream, kContext};
  return kind < std::size(kByKind) ? kByKind[kind] : kUnknown;
}

// "__cudaLaunchKernel_ptsz_v13000" is "cudaLaunchKernel".
std::string_view plain_call_name(std::string_view name) {
  if (name.starts_with("__")) name.remove_prefix(2);
  return name.substr(0, name.find('_'));
}

bool is_size(int64_t bytes) { return bytes >= 0 && bytes < int64_t{1} << 48; }

}  // namespace

bool SpoolDecoder::convert_work(const wire::Work& work, auto& out) {
  if (!convert_interval(work.start_ns, work.end_ns, out)) return false;
  streams_outdated_ |= context_devices_.try_emplace(work.context, work.device).second;
  out.stream = stream(work.context, work.stream);
  out.correlation = work.correlation;
  out.graph = work.graph;
  return true;
}

bool SpoolDecoder::add(const wire::Kernel& record, std::string_view /*text*/) {
  Kernel kernel;
  if (!convert_work(record.work, kernel)) return false;
  Name& name = names_[record.work.name];
  if (!name.as_kernel) name.as_kernel = capture_.strings.intern(demangle(name.text));
  kernel.shape =
      index_.shape({*name.as_kernel, record.grid[0], record.grid[1], record.grid[2], record.block[0],
                    record.block[1], record.block[2], record.registers, record.shared_bytes});
  if (record.queued_ns != 0) kernel.queued_ns = from_cupti(record.queued_ns).value_or(kNoTime);
  if (record.submitted_ns != 0) kernel.submitted_ns = from_cupti(record.submitted_ns).value_or(kNoTime);
  capture_.kernels.push_back(kernel);
  return true;
}

bool SpoolDecoder::add(const wire::Copy& record, std::string_view /*text*/) {
  Copy copy{.bytes = record.bytes,
            .direction = direction_of(record.kind),
            .source = memory_of(record.source),
            .destination = memory_of(record.destination)};
  if (!is_size(record.bytes) || !convert_work(record.work, copy)) return false;
  capture_.copies.push_back(copy);
  return true;
}

bool SpoolDecoder::add(const wire::Migration& record, std::string_view /*text*/) {
  const bool up = record.to_device != 0;
  Copy copy{.bytes = record.bytes,
            .direction = up ? CopyDirection::kHostToDevice : CopyDirection::kDeviceToHost,
            .source = MemoryKind::kManaged,
            .destination = MemoryKind::kManaged,
            .migration = true};
  // They belong to no context or stream, so each GPU has a place of its own for them.
  const wire::Work work{record.start_ns, record.end_ns, record.device, wire::kNone - record.device};
  if (!is_size(record.bytes) || !convert_work(work, copy)) return false;
  capture_.copies.push_back(copy);
  return true;
}

bool SpoolDecoder::add(const wire::Memset& record, std::string_view /*text*/) {
  Memset set{.bytes = record.bytes};
  if (!is_size(record.bytes) || !convert_work(record.work, set)) return false;
  capture_.memsets.push_back(set);
  return true;
}

bool SpoolDecoder::add(const wire::Call& record, std::string_view text) {
  Call call{.correlation = record.correlation};
  if (!convert_interval(record.start_ns, record.end_ns, call)) return false;
  Name own{std::string(text)};
  Name& name = text.empty() ? names_[record.name] : own;
  if (!name.as_call) name.as_call = capture_.strings.intern(plain_call_name(name.text));
  call.name = *name.as_call;
  call.thread = index_.thread(process_, record.tid);
  capture_.calls.push_back(call);
  return true;
}

bool SpoolDecoder::add(const wire::EventRecord& record, std::string_view /*text*/) {
  capture_.event_records.push_back({stream(record.context, record.stream), record.correlation, record.event});
  return true;
}

bool SpoolDecoder::add(const wire::Sync& record, std::string_view /*text*/) {
  Sync sync{.process = process_, .correlation = record.correlation, .kind = sync_of(record.kind)};
  if (!convert_interval(record.start_ns, record.end_ns, sync)) return false;
  if (record.stream != wire::kNone) sync.stream = stream(record.context, record.stream);
  if (record.event != wire::kNone) sync.event = record.event;
  capture_.syncs.push_back(sync);
  return true;
}

bool SpoolDecoder::add(const wire::Allocation& record, std::string_view /*text*/) {
  const std::optional<int64_t> time_ns = from_cupti(record.time_ns);
  if (!time_ns || !is_size(record.bytes)) return false;
  const auto known = devices_.find(record.device);
  capture_.allocations.push_back({*time_ns, process_, known != devices_.end() ? known->second : kNoId,
                                  record.correlation, record.address, record.bytes, memory_of(record.memory),
                                  record.release != 0});
  return true;
}

bool SpoolDecoder::add(const wire::Overhead& record, std::string_view /*text*/) {
  Overhead overhead{.process = process_, .kind = overhead_of(record.kind)};
  if (!convert_interval(record.start_ns, record.end_ns, overhead)) return false;
  if (record.tid != wire::kNone) overhead.thread = index_.thread(process_, record.tid);
  capture_.overheads.push_back(overhead);
  return true;
}

bool SpoolDecoder::add(const wire::Domain& record, std::string_view text) {
  domains_[record.id] = capture_.strings.intern(text);
  return true;
}

bool SpoolDecoder::add(const wire::RangeStart& record, std::string_view text) {
  const wire::RangeEdge& edge = record.edge;
  const std::optional<int64_t> start_ns = from_monotonic(edge.monotonic_ns);
  if (!start_ns) return false;
  const OpenRange range{*start_ns, index_.thread(process_, edge.tid), capture_.strings.intern(text),
                        domains_[edge.domain]};
  if (edge.key != 0) {
    keyed_ranges_[edge.key] = range;
  } else {
    nested_ranges_[{edge.tid, edge.domain}].push_back(range);
  }
  return true;
}

bool SpoolDecoder::add(const wire::RangeEnd& record, std::string_view /*text*/) {
  const wire::RangeEdge& edge = record.edge;
  const std::optional<int64_t> end_ns = from_monotonic(edge.monotonic_ns);
  std::optional<OpenRange> range;
  if (edge.key != 0) {
    if (const auto node = keyed_ranges_.extract(edge.key)) range = node.mapped();
  } else if (auto& stack = nested_ranges_[{edge.tid, edge.domain}]; !stack.empty()) {
    range = stack.back();
    stack.pop_back();
  }
  if (!range) {
    capture_.count_lost(loss::kNvtxUnmatchedEnds);
    return true;
  }
  if (!end_ns || *end_ns < range->start_ns) return false;
  capture_.ranges.push_back({range->start_ns, *end_ns, range->thread, range->name, range->domain});
  return true;
}

bool SpoolDecoder::add(const wire::LinkBytes& record, std::string_view /*text*/) {
  LinkSample sample{.rx_bytes = record.rx_bytes, .tx_bytes = record.tx_bytes};
  if (!is_size(record.rx_bytes) || !is_size(record.tx_bytes) ||
      !convert_interval(record.start_ns, record.end_ns, sample))
    return false;
  sample.device = device(record.device);
  capture_.link_samples.push_back(sample);
  return true;
}

}  // namespace gpudiag
