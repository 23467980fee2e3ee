#include "read/amd_smi_json.h"

#include <fmt/core.h>
#include <rapidjson/reader.h>

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace gpudiag {
namespace {

// rocm-smi: {"card0": {"PCI Bus": "0000:03:00.0"}}
// amd-smi: [{"gpu": 0, "pcie": {"width": 16, "speed": {"value": 16, "unit": "GT/s"}}}]
// NOLINTBEGIN(readability-identifier-naming): RapidJSON names a handler's methods.
class AmdJsonHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, AmdJsonHandler> {
 public:
  explicit AmdJsonHandler(std::function<void(AmdJsonField)> on_field) : on_field_(std::move(on_field)) {}

  bool StartObject() {
    constexpr size_t kDeepest = 16;
    keys_.emplace_back();
    return keys_.size() <= kDeepest;
  }

  bool EndObject(rapidjson::SizeType /*members*/) {
    keys_.pop_back();
    if (keys_.size() < gpu_depth_) gpu_.reset();
    return true;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    keys_.back().assign(text, size);
    if (keys_.size() > 1) return true;
    const auto card = match_start(keys_.back(), "card%d");
    if (card) select(card->number(0), 2, false);
    return true;
  }

  // Numbers come here too.
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const std::string value(text, size);
    if (keys_.empty()) return true;
    if (!gpu_ && keys_.back() == "gpu") {
      if (const auto index = parse_int<int>(value)) select(*index, keys_.size(), true);
    } else if (keys_.back() == "value") {
      amount_ = value;
    } else if (keys_.back() == "unit") {
      report(keys_.size() - 1, std::exchange(amount_, "") + " " + value);
    } else {
      report(keys_.size(), value);
    }
    return true;
  }

 private:
  void select(int gpu, size_t depth, bool capitals) {
    gpu_ = gpu;
    gpu_depth_ = depth;
    capitals_ = capitals;
  }

  std::string plain_name(size_t depth) const {
    std::string name = keys_[depth - 1];
    for (char& c : name) c = capitals_ && c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    return name;
  }

  void report(size_t depth, std::string value) {
    if (!gpu_ || depth < gpu_depth_) return;
    const std::string quoted = fmt::format("\"{}\": {}", keys_[depth - 1], value);
    on_field_({*gpu_, depth > gpu_depth_ ? plain_name(depth - 1) : "", plain_name(depth), std::move(value),
               Line{.text = quoted}});
  }

  std::function<void(AmdJsonField)> on_field_;
  std::vector<std::string> keys_;  // The latest of each open object.
  std::optional<int> gpu_;
  size_t gpu_depth_ = 0;   // Of the object that holds its fields.
  bool capitals_ = false;  // amd-smi's plain output has the same names in capitals.
  std::string amount_;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

bool AmdJsonReader::read(const Line& line, const OnField& on_field) {
  constexpr size_t kLargestBytes = 4 << 20;
  const std::string_view text = line.text;
  const size_t brackets = std::min(text.find_first_not_of("[{ "), text.size());
  const std::string_view first_key = text.substr(brackets);
  const bool names_gpu = first_key.starts_with("\"gpu\":") || first_key.starts_with("\"gpu_data\":") ||
                         match_start(first_key, "\"card%d\":");
  const bool opens = brackets > 0 && line.indent == 0;
  const bool goes_on =
      !text_.empty() && !opens && text_.size() < kLargestBytes &&
      (names_gpu_ ? text.find_first_of("\"{}[]-0123456789") == 0 : names_gpu || first_key.empty());
  if (!goes_on) {
    finish(on_field);
    if (brackets == 0 || (!names_gpu && !first_key.empty())) return false;
    source_ = line.source;
  }
  names_gpu_ = names_gpu_ || names_gpu;
  text_ += text;
  line_ends_.emplace_back(text_.size(), line.number);
  return names_gpu_;
}

void AmdJsonReader::finish(const OnField& on_field) {
  if (names_gpu_) {
    rapidjson::StringStream stream(text_.c_str());
    size_t next_line = 0;
    AmdJsonHandler handler([&](AmdJsonField field) {
      while (next_line + 1 < line_ends_.size() && line_ends_[next_line].first < stream.Tell()) ++next_line;
      field.line.source = source_;
      field.line.number = line_ends_[next_line].second;
      on_field(field);
    });
    rapidjson::Reader().Parse<rapidjson::kParseIterativeFlag | rapidjson::kParseNumbersAsStringsFlag>(
        stream, handler);
  }
  text_.clear();
  line_ends_.clear();
  names_gpu_ = false;
}

}  // namespace gpudiag
