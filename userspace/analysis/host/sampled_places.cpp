#include "analysis/host/sampled_places.h"

#include <algorithm>

#include "analysis/host/doings.h"
#include "base/text.h"
#include "base/units.h"

namespace gpudiag {

SampledPlaces::SampledPlaces(const Capture& capture, const SpanIndex& spans, ProcessId process, StringId name,
                             Of whom)
    : capture_(capture), spans_(spans), name_(name), whom_(whom) {
  for (ThreadId thread = 0; thread < capture.threads.size(); ++thread) {
    if (capture.threads[thread].process == process) threads_.push_back(thread);
  }
}

void SampledPlaces::add(Interval time) {
  for (const ThreadId thread : threads_)
    spans_.sweep(thread, time,
                 [&](Interval part, std::span<const OpenSpan> stack) { add_stack(stack, part.length_ns()); });
}

void SampledPlaces::add_stack(std::span<const OpenSpan> stack, int64_t time_ns) {
  auto span = std::ranges::find_if(
      stack, [&](const OpenSpan& one) { return one.name == name_ || one.function.name == name_; });
  if (whom_ == Of::kAll) span = stack.begin();
  if (whom_ != Of::kAll && (span != stack.end()) != (whom_ == Of::kDoing)) return;
  if (whom_ == Of::kOthers) {
    if (stack.empty() || stack.back().kind == HostSpanKind::kSystemCall) return;
    span = stack.begin();
  }
  const OpenSpan* own = nullptr;
  StringId called = 0, innermost = 0;
  for (; span != stack.end(); ++span) {
    if (!span->sampled() || !span->seen) continue;
    frames_.insert(span->function.name);
    innermost = span->kind != HostSpanKind::kSystemCall ? span->function.name : innermost;
    own = span->library ? own : &*span;
    called = !span->library ? 0 : called != 0 ? called : span->function.name;
  }
  if (innermost == 0) return;
  places_ns_[own != nullptr ? Place{own->name, called} : Place{0, innermost}] += time_ns;
  if (own != nullptr) functions_ns_[own->function.name] += time_ns;
  total_ns_ += time_ns;
}

bool SampledPlaces::has_frame(std::initializer_list<std::string_view> parts) const {
  return std::ranges::any_of(frames_,
                             [&](StringId name) { return contains_any(capture_.strings[name], parts); });
}

std::string SampledPlaces::main_function() const {
  for (const auto& [function, time_ns] : functions_ns_) {
    if (time_ns > total_ns_ / 2) return span_label(capture_.strings[function]);
  }
  return "";
}

std::string SampledPlaces::describe() const {
  constexpr size_t kListed = 3;
  std::vector<std::pair<Place, int64_t>> ranked(places_ns_.begin(), places_ns_.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> parts;
  for (const auto& [place, time_ns] : ranked) {
    if (parts.size() == kListed || (!parts.empty() && time_ns < total_ns_ / 10)) break;
    std::vector<std::string> names = {span_label(capture_.strings[place.second]),
                                      span_label(capture_.strings[place.first])};
    std::erase(names, "");
    parts.push_back(fmt::format("{} {}in {}",
                                format_percent(static_cast<double>(time_ns), static_cast<double>(total_ns_)),
                                parts.empty() ? "are " : "", join(names, " under ")));
  }
  return join(parts, "; ");
}

std::string summarise_samples(const Capture& capture, const SpanIndex& spans, ProcessId process,
                              const Filter& filter) {
  if (!spans.has_samples()) return "";
  SampledPlaces places(capture, spans, process, 0, SampledPlaces::Of::kAll);
  places.add({filter.from_ns.value_or(-kMaxTimeNs), filter.to_ns.value_or(kMaxTimeNs)});
  const std::string text = places.describe();
  return text.empty() ? "" : fmt::format("Of the host's samples, {}.", text);
}

}  // namespace gpudiag
