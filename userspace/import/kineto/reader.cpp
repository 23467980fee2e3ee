#include "import/kineto/reader.h"

#include "base/text.h"
#include "import/calls.h"
#include "import/kineto/builder.h"
#include "import/overlong.h"
#include "import/timeline.h"

namespace gpudiag {
namespace {

// The top-level members that matter. They may come before or after the events. The others can hold host
// names, user names and the job's environment, and are not kept.
struct TraceHeader {
  bool has_events = false;
  bool has_schema = false;
  std::optional<int64_t> base_time_ns;
  std::optional<int64_t> rank;
  std::map<int64_t, Device> devices;
  // Only in gpudiag's own export.
  std::map<std::string, int64_t> lost;
  std::optional<int64_t> exit_status;
  std::optional<int64_t> end_signal;
};

void parse_device_properties(JsonCursor& json, std::map<int64_t, Device>& devices) {
  json.elements([&] {
    Device device;
    json.members([&](std::string_view key) {
      const std::string_view value = json.scalar();
      const std::optional<int64_t> number = parse_int(value);
      const std::optional<int64_t> size = number > 0 && number < (1 << 20) ? number : std::nullopt;
      if (key == "id") device.ordinal = number.value_or(0);
      if (key == "name") device.name = unescape_json(value);
      if (key == "numSms") device.sm_count = size;
      if (key == "maxThreadsPerMultiprocessor") device.threads_per_sm = size;
      if (key == "totalGlobalMem" && number > 0) device.memory_bytes = number;
    });
    if (!json.failed()) devices[device.ordinal] = device;
  });
}

void parse_header_member(JsonCursor& json, std::string_view key, TraceHeader& header) {
  if (key == "deviceProperties") return parse_device_properties(json, header.devices);
  if (key == "distributedInfo") {
    return json.members([&](std::string_view inner) {
      const std::string_view value = json.scalar();
      if (inner == "rank") header.rank = parse_int(value);
    });
  }
  if (key == "gpudiag lost") {
    return json.members([&](std::string_view counter) {
      if (const auto count = parse_int(json.scalar()); count > 0 && count < kMaxTimeNs)
        header.lost[unescape_json(counter)] = *count;
    });
  }
  const std::string_view value = json.scalar();
  if (key == "schemaVersion") header.has_schema = true;
  if (key == "baseTimeNanoseconds") header.base_time_ns = parse_int(value);
  if (key == "gpudiag exit status") header.exit_status = parse_int(value);
  if (key == "gpudiag end signal") header.end_signal = parse_int(value);
}

// Returns false if the input ends first.
Result<bool> parse_trace(JsonStream& stream, kineto::Builder& builder, TraceHeader& header) {
  kineto::Event event;
  const auto parse_events = [&] {
    header.has_events = true;
    return stream.elements(
        [&](JsonCursor& json) {
          kineto::parse_event(json, event);
          return &event;
        },
        [&](const kineto::Event* whole) { builder.add(*whole); });
  };
  const auto parse_member = [&](const std::string& key) -> Result<bool> {
    GPUDIAG_TRY(const char next, stream.peek());
    if (key == "traceEvents" && next == '[') return parse_events();
    return stream.piece([&](JsonCursor& json) { parse_header_member(json, key, header); });
  };
  GPUDIAG_TRY(const char first, stream.peek());
  GPUDIAG_TRY(const bool whole, first == '[' ? parse_events() : stream.members(parse_member));
  if (whole) GPUDIAG_CHECK(stream.expect_end());
  return whole;
}

// Times are either since 1970 or since baseTimeNanoseconds. The origin becomes the first record.
void settle_kineto_clock(Capture& capture, std::optional<int64_t> base_time_ns) {
  drop_impossible_records(capture, loss::kKinetoInvalidEvents);
  const int64_t first_ns = time_span_of(capture).value_or(TimeSpan{}).first_ns;
  shift_times(capture, -first_ns);
  int64_t origin_ns = first_ns;
  if (!is_epoch_time(first_ns) && __builtin_add_overflow(first_ns, base_time_ns.value_or(0), &origin_ns))
    return;
  if (is_epoch_time(origin_ns)) capture.info.origin_utc_ns = origin_ns;
}

void apply_header(const TraceHeader& header, Capture& capture) {
  capture.info.producer = "Kineto";
  capture.info.exit_status = header.exit_status;
  capture.info.end_signal = header.end_signal;
  for (const auto& [counter, count] : header.lost) capture.count_lost(counter, count);
  for (Device& device : capture.devices) {
    if (const auto found = header.devices.find(device.ordinal); found != header.devices.end())
      device = found->second;
  }
  if (capture.processes.size() == 1 && header.rank >= 0) capture.processes[0].rank = header.rank;
  settle_kineto_clock(capture, header.base_time_ns);
}

Note reason_for_no_kineto_kernels(const Capture& capture, bool whole) {
  if (!whole) return {"the file is cut short", "copy or export the file again"};
  if (capture.calls.empty())
    return {"only the CPU was profiled", "add ProfilerActivity.CUDA to the profiler's activities"};
  return {"none ran while the profiler was active, or it could not collect them",
          "call torch.cuda.synchronize() before the profiler stops, and run no other profiler beside it"};
}

}  // namespace

Result<Capture> read_kineto_trace(Input& input) {
  Capture capture;
  TraceHeader header;
  JsonStream stream(input);
  kineto::Builder builder(capture);
  GPUDIAG_TRY(const bool whole, parse_trace(stream, builder, header));
  if (!whole && !builder.recognised())
    return fail("cannot read {}: it is cut short before the first event of a PyTorch profiler trace",
                input.name());
  if (!header.has_events || !(header.has_schema || builder.recognised())) {
    return fail("cannot read {}: it is JSON, but not a PyTorch profiler trace", input.name())
        .hint(
            "write one with torch.profiler's export_chrome_trace(), or run the program under gpudiag record");
  }

  builder.finish();
  apply_header(header, capture);
  infer_syncs_from_calls(capture);
  infer_graphs_from_calls(capture);
  attach_overheads_to_calls(capture);
  if (!builder.mixes_processes()) clip_overlong_kernels(capture);
  if (!capture.allocations.empty()) {
    capture.add_note(
        {"Allocations are those of PyTorch's tensors while the profiler ran: what is still held at "
         "the end need not be a leak",
         ""});
  }
  if (!whole || input.truncated()) {
    capture.count_lost(loss::kKinetoTruncatedFiles);
    if (!whole) capture.count_lost(loss::kKinetoTornBytes, std::ssize(stream.pending()));
    capture.add_note({fmt::format("{} is cut short; only the events that are whole were read", input.name()),
                      "Kineto groups events by kind, so some kinds may be missing from the whole run"});
  }
  explain_missing_kernels(capture, reason_for_no_kineto_kernels(capture, whole));
  return capture;
}

}  // namespace gpudiag
