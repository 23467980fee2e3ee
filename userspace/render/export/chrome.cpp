#include "render/export/chrome.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "render/export/launch_calls.h"
#include "render/export/slice_text.h"
#include "render/json_fields.h"

namespace gpudiag {
namespace {

std::string json_fragment(auto&& fill) {
  JsonWriter json(JsonWriter::Layout::kOneLine);
  fill(json);
  return std::string(trim(json.take()));
}

// JsonWriter would pass this through a double.
std::string exact_microseconds(int64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

class ChromeWriter {
 public:
  ChromeWriter(const Capture& capture, OutputBuffer& output)
      : capture_(capture),
        layout_(tracks::lay_out(capture, /*every_range=*/true)),
        arguments_(capture),
        output_(output) {}

  void write() {
    write_header();
    write_names();
    for (size_t i = 0; i < layout_.slices.size() && !output_.failed(); ++i) write_slice(layout_.slices[i]);
    write_arrows();
    write_instants();
    for (const tracks::Counter& counter : layout_.counters) write_counter(counter);
    output_.write("\n]}\n");
  }

 private:
  // `text` must outlive the writer.
  const std::string& quoted(std::string_view text) {
    const auto [entry, added] = quoted_.try_emplace(text);
    if (added) entry->second = json_fragment([&](JsonWriter& json) { json.value(text); });
    return entry->second;
  }

  template <typename... Values>
  void event(fmt::format_string<Values...> members, Values&&... values) {
    output_.write(std::exchange(first_event_, false) ? "\n{" : ",\n{");
    output_.write(fmt::format(members, std::forward<Values>(values)...));
    output_.write("}");
  }

  std::string place(uint32_t track, int64_t time_ns) const {
    const tracks::Track& entry = layout_.tracks[track];
    return fmt::format(R"("pid":{},"tid":{},"ts":{})", layout_.groups[entry.group].pid, entry.tid,
                       exact_microseconds(time_ns));
  }

  std::string args_object(const std::vector<tracks::Argument>& arguments) {
    std::string text;
    const auto out = std::back_inserter(text);
    for (const auto& [name, value] : arguments) {
      fmt::format_to(out, R"({}"{}":)", text.empty() ? "" : ",", name);
      if (const auto* number = std::get_if<int64_t>(&value)) {
        fmt::format_to(out, "{}", *number);
      } else if (const auto* words = std::get_if<std::string_view>(&value)) {
        text += quoted(*words);
      } else {
        fmt::format_to(out, "[{}]", fmt::join(std::get<tracks::Dimensions>(value), ","));
      }
    }
    return "{" + text + "}";
  }

  void write_header() {
    std::string header = json_fragment([&](JsonWriter& json) {
      json.object([&] {
        json.field("schemaVersion", 1);
        json.field("displayTimeUnit", "ns");
        if (const auto& origin_ns = capture_.info.origin_utc_ns; origin_ns > 0)
          json.field("baseTimeNanoseconds", *origin_ns - layout_.offset_ns);
        if (capture_.processes.size() == 1 && capture_.processes[0].rank)
          json.object("distributedInfo", [&] { json.field("rank", capture_.processes[0].rank); });
        DeviceId id = 0;
        json.objects("deviceProperties", capture_.devices, [&](const Device& device) {
          json.field("id", arguments_.device_number(id++));
          json.field("name", device.name);
          json.field("totalGlobalMem", device.memory_bytes);
          json.field("numSms", device.sm_count);
          json.field("maxThreadsPerMultiprocessor", device.threads_per_sm);
        });
        write_counters(json, "gpudiag lost", capture_.lost);
        if (capture_.info.exit_status) json.field("gpudiag exit status", capture_.info.exit_status);
        if (capture_.info.end_signal) json.field("gpudiag end signal", capture_.info.end_signal);
      });
    });
    header.back() = ',';
    output_.write(header + R"("traceEvents":[)");
  }

  void write_names() {
    for (size_t i = 0; i < layout_.groups.size(); ++i) {
      std::vector<tracks::Argument> arguments = {{"name", layout_.groups[i].name}};
      if (i < capture_.processes.size()) {
        arguments.push_back({"gpudiag process", static_cast<int64_t>(i)});
        if (const auto& rank = capture_.processes[i].rank) arguments.push_back({"gpudiag rank", *rank});
      }
      event(R"("ph":"M","name":"process_name","pid":{},"tid":0,"ts":0,"args":{})", layout_.groups[i].pid,
            args_object(arguments));
    }
    for (uint32_t i = 0; i < layout_.tracks.size(); ++i)
      event(R"("ph":"M","name":"thread_name",{},"args":{{"name":{}}})", place(i, 0),
            quoted(layout_.tracks[i].name));
  }

  void write_slice(const tracks::Slice& slice) {
    const std::string extent =
        slice.kind == tracks::SliceKind::kMachineEvent
            ? R"("ph":"i","s":"t")"
            : fmt::format(R"("ph":"X","dur":{})", exact_microseconds(slice.end_ns - slice.start_ns));
    event(R"({},"cat":"{}","name":{},{},"args":{})", extent, tracks::category_of(slice.kind),
          quoted(layout_.names[slice.name]), place(slice.track, slice.start_ns),
          args_object(arguments_.of(slice)));
  }

  void write_arrows() {
    for (size_t i = 0; i < layout_.arrows.size() && !output_.failed(); ++i) {
      const tracks::Slice& from = layout_.slices[layout_.arrows[i].from];
      const tracks::Slice& to = layout_.slices[layout_.arrows[i].to];
      event(R"("ph":"s","cat":"ac2g","name":"ac2g","id":{},{})", i + 1, place(from.track, from.start_ns));
      event(R"("ph":"f","bp":"e","cat":"ac2g","name":"ac2g","id":{},{})", i + 1,
            place(to.track, to.start_ns));
    }
  }

  void write_instant(const char* category, const char* name, ProcessId process, int64_t time_ns,
                     const std::vector<tracks::Argument>& arguments) {
    event(R"("ph":"i","s":"p","cat":"{}","name":"{}","pid":{},"tid":0,"ts":{},"args":{})", category, name,
          layout_.groups[process].pid, exact_microseconds(time_ns + layout_.offset_ns),
          args_object(arguments));
  }

  void write_instants() {
    for (const Allocation& allocation : capture_.allocations) {
      if (allocation.memory == MemoryKind::kDevice)
        write_instant("cpu_instant_event", "[memory]", allocation.process, allocation.time_ns,
                      arguments_.of(allocation));
    }
    if (capture_.event_records.empty()) return;
    // An event record has no time of its own. One whose call is unknown is put with the first slice.
    const LaunchCalls calls(capture_);
    const int64_t fallback_ns = (layout_.slices.empty() ? 0 : layout_.slices[0].start_ns) - layout_.offset_ns;
    for (const EventRecord& record : capture_.event_records) {
      const uint32_t call = calls.find(record.stream, record.correlation);
      write_instant("cuda_event", "cudaEvent", capture_.streams[record.stream].process,
                    call != kNoId ? capture_.calls[call].start_ns : fallback_ns, arguments_.of(record));
    }
  }

  void write_counter(const tracks::Counter& counter) {
    for (const tracks::CounterPoint& point : counter.points) {
      event(R"("ph":"C","name":{},"pid":{},"tid":0,"ts":{},"args":{{"{}":{}}})", quoted(counter.name),
            layout_.groups[counter.group].pid, exact_microseconds(point.time_ns),
            counter.unit.empty() ? "value" : counter.unit, point.value);
    }
  }

  const Capture& capture_;
  const tracks::Layout layout_;
  tracks::ArgumentList arguments_;
  OutputBuffer& output_;
  std::unordered_map<std::string_view, std::string> quoted_;
  bool first_event_ = true;
};

}  // namespace

void write_chrome_trace(const Capture& capture, OutputBuffer& output) {
  ChromeWriter(capture, output).write();
}

}  // namespace gpudiag
