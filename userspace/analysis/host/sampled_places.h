// Where in the program the samples of some stretches of time fell.
#pragma once

#include <map>
#include <set>

#include "analysis/host/span_index.h"
#include "analysis/selection.h"

namespace gpudiag {

class SampledPlaces {
 public:
  enum class Of : uint8_t {
    kDoing,   // The threads that are in the span `name`.
    kOthers,  // Those that are not, and are awake.
    kAll,
  };

  // Keeps references to `capture` and `spans`.
  SampledPlaces(const Capture& capture, const SpanIndex& spans, ProcessId process, StringId name, Of whom);

  void add(Interval time);

  // Whether a frame whose name has one of `parts` was seen.
  bool has_frame(std::initializer_list<std::string_view> parts) const;
  // "decode (data.py:41)", if most samples are in one function of the program's own, inside the span.
  std::string main_function() const;
  // "61% are in resize (PIL/Image.py:2200) under decode (data.py:41); 20% in ...". Empty without samples.
  std::string describe() const;

 private:
  // The program's innermost line, and the library's function that it calls. Either may be 0.
  using Place = std::pair<StringId, StringId>;

  void add_stack(std::span<const OpenSpan> stack, int64_t time_ns);

  const Capture& capture_;
  const SpanIndex& spans_;
  const StringId name_;
  const Of whom_;
  std::vector<ThreadId> threads_;
  std::map<Place, int64_t> places_ns_;
  std::map<StringId, int64_t> functions_ns_;
  std::set<StringId> frames_;
  int64_t total_ns_ = 0;
};

// "Of the host's samples, 61% are in ...", about all of a process's time. Empty if it has none.
std::string summarise_samples(const Capture& capture, const SpanIndex& spans, ProcessId process,
                              const Filter& filter);

}  // namespace gpudiag
