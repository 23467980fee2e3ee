#include "import/nsys/entities.h"

#include <algorithm>

#include "base/text.h"
#include "import/calls.h"

namespace gpudiag::nsys {
namespace {

constexpr int kIdBits = 24;
constexpr int64_t kIdMask = (1 << kIdBits) - 1;

int64_t pid_of(int64_t global_id) { return global_id >> kIdBits & kIdMask; }

std::optional<int64_t> plausible_size(int64_t value) {
  return value > 0 && value < (1 << 20) ? std::optional(value) : std::nullopt;
}

StreamKind stream_kind_of_flag(int64_t flag) {
  switch (flag) {
    case 1:
      return StreamKind::kBlocking;
    case 2:
      return StreamKind::kNonBlocking;
    case 3:
      return StreamKind::kLegacyDefault;
    default:
      return StreamKind::kUnknown;
  }
}

}  // namespace

Result<> Entities::read_lookups(Tables& tables) {
  GPUDIAG_CHECK(
      tables.scan("StringIds", "id! value!", [&](const Row& row) { texts_[row[0]] = row.text(1); }));
  GPUDIAG_CHECK(tables.scan("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", [&](const Row& row) {
    if (row.has(2)) gpu_of_pid_and_cuda_id_[{row[0], row[1]}] = row[2];
  }));
  return tables.scan(
      "TARGET_INFO_GPU", "id cuDevice name busLocation smCount maxWarpsPerSm threadsPerWarp totalMemory",
      [&](const Row& row) {
        Device device{.name = std::string(row.text(2)), .pci_address = lower_case(row.text(3))};
        device.sm_count = plausible_size(row[4]);
        device.threads_per_sm = plausible_size((row[5] & kIdMask) * (row[6] & kIdMask));
        if (row[7] > 0) device.memory_bytes = row[7];
        gpus_[row[0]] = {std::move(device), row.maybe(1)};
      });
}

std::string Entities::text_of(int64_t id) const {
  const auto found = texts_.find(id);
  return found != texts_.end() ? found->second : fmt::format("(lost name {})", id);
}

StringId Entities::string(const Row& row, int column) {
  if (row.type(column) != SQLITE_INTEGER) return capture_.strings.intern(row.text(column));
  return strings_.get({row[column]}, [&] { return capture_.strings.intern(text_of(row[column])); });
}

std::string Entities::text(const Row& row, int column) const {
  return row.type(column) == SQLITE_INTEGER ? text_of(row[column]) : std::string(row.text(column));
}

StringId Entities::call_name(const Row& row, int column) {
  const auto intern = [&](std::string_view name) {
    return capture_.strings.intern(without_api_version(name));
  };
  if (row.type(column) != SQLITE_INTEGER) return intern(row.text(column));
  return call_names_.get({row[column]}, [&] { return intern(text_of(row[column])); });
}

bool Entities::knows_process(int64_t global_id) const { return processes_.contains(global_id >> kIdBits); }

ProcessId Entities::process(int64_t global_id) {
  // A record that names no process can only belong to the one that made the calls.
  if (global_id == 0 && !capture_.processes.empty()) return 0;
  const auto [entry, added] = processes_.try_emplace(global_id >> kIdBits, capture_.processes.size());
  if (added) capture_.processes.push_back({.pid = pid_of(global_id)});
  return entry->second;
}

ThreadId Entities::thread(int64_t global_tid) {
  return threads_.get({global_tid}, [&] {
    return threads_by_global_id_[global_tid] = index_.thread(process(global_tid), global_tid & kIdMask);
  });
}

DeviceId Entities::add_device(std::optional<int64_t> gpu_id, int64_t ordinal) {
  const auto [entry, added] =
      devices_.try_emplace({gpu_id.has_value(), gpu_id.value_or(ordinal)}, capture_.devices.size());
  if (added) {
    capture_.devices.push_back(gpu_id ? gpus_[*gpu_id].device : Device{});
    capture_.devices.back().ordinal = ordinal;
  }
  return entry->second;
}

DeviceId Entities::device(int64_t global_pid, int64_t cuda_id) {
  // TARGET_INFO_GPU has an order of its own, and each process may number the GPUs differently.
  const auto mapped = gpu_of_pid_and_cuda_id_.find({pid_of(global_pid), cuda_id});
  if (mapped != gpu_of_pid_and_cuda_id_.end()) return add_device(mapped->second, cuda_id);
  for (const auto& [id, gpu] : gpus_) {
    if (gpu.cuda_id == cuda_id) return add_device(id, cuda_id);
  }
  return add_device(gpus_.size() == 1 && cuda_id == 0 ? std::optional(gpus_.begin()->first) : std::nullopt,
                    cuda_id);
}

std::optional<DeviceId> Entities::sampled_device(int64_t gpu_id) {
  if (!program_used_gpus_) program_used_gpus_ = !devices_.empty();
  if (!*program_used_gpus_) return add_device(gpu_id, gpus_[gpu_id].cuda_id.value_or(gpu_id));
  auto found = devices_.find({true, gpu_id});
  // With no list of GPUs, only a lone device can be told to be the sampled one.
  if (gpus_.empty() && devices_.size() == 1 && gpu_id == 0) found = devices_.begin();
  return found != devices_.end() ? std::optional(found->second) : std::nullopt;
}

StreamId Entities::stream(const Row& row, int first_column) {
  const IdMemo<4>::Key key{row[first_column], row[first_column + 1], row[first_column + 2],
                           row[first_column + 3]};
  return streams_.get(key,
                      [&] { return index_.stream(process(key[0]), device(key[0], key[1]), key[2], key[3]); });
}

ShapeId Entities::shape(const Row& row, int first_column) {
  const auto size = [&](int offset) { return static_cast<uint32_t>(row[first_column + offset]); };
  const KernelShape s{
      string(row, first_column), size(1), size(2), size(3), size(4), size(5), size(6), size(7),
      size(8) + size(9)};
  return shapes_.get(
      {s.name, s.grid_x, s.grid_y, s.grid_z, s.block_x, s.block_y, s.block_z, s.registers, s.shared_bytes},
      [&] { return index_.shape(s); });
}

Result<> Entities::describe_streams(Tables& tables) {
  std::map<std::tuple<int64_t, int64_t, int64_t>, StreamKind> kinds;
  GPUDIAG_CHECK(
      tables.scan("TARGET_INFO_CUDA_STREAM", "processId contextId streamId flag", [&](const Row& row) {
        kinds[{row[0], row[1], row[2]}] = stream_kind_of_flag(row[3]);
      }));
  for (const char* table : {"TARGET_INFO_CUDA_NULL_STREAM", "TARGET_INFO_CUDA_CONTEXT_INFO"}) {
    GPUDIAG_CHECK(tables.scan(table, "processId contextId nullStreamId|streamId", [&](const Row& row) {
      if (row.has(2)) kinds[{row[0], row[1], row[2]}] = StreamKind::kLegacyDefault;
    }));
  }
  for (Stream& stream : capture_.streams)
    stream.kind = kinds[{capture_.processes[stream.process].pid, stream.context, stream.number}];
  return {};
}

Result<> Entities::describe(Tables& tables) {
  const auto used_process = [&](int64_t global_id) {
    const auto found = processes_.find(global_id >> kIdBits);
    return found != processes_.end() ? &capture_.processes[found->second] : nullptr;
  };
  GPUDIAG_CHECK(tables.scan("PROCESSES", "globalPid name", [&](const Row& row) {
    if (Process* used = used_process(row[0])) used->name = row.text(1);
  }));
  GPUDIAG_CHECK(tables.scan("MPI_RANKS", "globalTid rank", [&](const Row& row) {
    if (Process* used = used_process(row[0])) used->rank = row.maybe(1);
  }));
  // A name that the program gave through NVTX is already there, and wins.
  GPUDIAG_CHECK(tables.scan("ThreadNames", "globalTid nameId", [&](const Row& row) {
    if (threads_by_global_id_.contains(row[0])) thread_names_.try_emplace(row[0], text_of(row[1]));
  }));
  for (const auto& [global_tid, name] : thread_names_) {
    if (const auto found = threads_by_global_id_.find(global_tid); found != threads_by_global_id_.end())
      capture_.threads[found->second].name = name;
    // Before MPI_RANKS existed, nsys gave the rank as the name of a thread.
    constexpr std::string_view kRankPrefix = "MPI Rank ";
    Process* used = used_process(global_tid);
    if (used != nullptr && !used->rank && name.starts_with(kRankPrefix))
      used->rank = parse_int(std::string_view(name).substr(kRankPrefix.size()));
  }
  return describe_streams(tables);
}

}  // namespace gpudiag::nsys
