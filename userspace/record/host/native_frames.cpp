#include "record/host/native_frames.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// CUDA's runtime and the C++ library's templates are compiled into the program itself.
bool is_library_code(const std::string& module, const SourceFrame& frame) {
  const auto starts = [](std::string_view text, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
  };
  return frame.function.empty() || contains_any(module, {"/usr/lib", "/cuda", "/nvidia", "-packages/"}) ||
         starts(module, {"/lib", "["}) ||
         starts(file_name_of(module), {"libcu", "libgpudiag", "libstdc++"}) ||
         starts(frame.function, {"_", "cuda", "libcudart", "std::"}) || starts(frame.file, {"/usr/"}) ||
         contains(frame.function.substr(0, frame.function.find_first_of("<(")), " std::");
}

// Without debug information, a lambda that was inlined into std::function or std::thread is named only in the
// template's arguments. Returns "owner(int)::{lambda}", or else `function`.
std::string unwrap_lambda(const std::string& function) {
  const size_t end = function.find("::{lambda");
  if (!function.starts_with("std::") || end == std::string::npos) return function;
  size_t start = end;
  for (int depth = 0; start > 0; --start) {
    const char c = function[start - 1];
    if (depth == 0 && (c == '<' || c == ' ' || c == '(')) break;
    depth += c == ')' || c == '>' ? 1 : c == '(' || c == '<' ? -1 : 0;
  }
  return function.substr(start, end - start) + "::{lambda}";
}

}  // namespace

const HostStack& NativeFrames::frames_at(uint64_t address) {
  const auto [entry, added] = named_.try_emplace(address);
  if (!added) return entry->second;
  const auto [path, in_file] = image_.locate(address);
  std::vector<SourceFrame> places = modules_.try_emplace(path, path).first->second.frames_at(in_file);
  std::ranges::reverse(places);
  for (SourceFrame& place : places) {
    if (place.file.empty()) place.function = unwrap_lambda(place.function);
    std::string name = plain_function_name(place.function);
    if (place.function.empty()) {
      name = path.starts_with('[') ? "[vdso]" : "[" + (path.empty() ? "unknown" : file_name_of(path)) + "]";
    } else if (!place.file.empty()) {
      name = fmt::format("{}({}): {}", file_name_of(place.file), place.line, name);
    }
    entry->second.push_back(frames_.intern({HostSpanKind::kNative, is_library_code(path, place), name}));
  }
  return entry->second;
}

HostStack NativeFrames::stack_of(const ThreadSnapshot& snapshot) {
  std::vector<uint64_t> addresses = image_.unwind(snapshot);
  const auto is_unknown = [&](uint64_t address) { return image_.locate(address).path.empty(); };
  if (snapshot.time_ns - refreshed_ns_ > kSecond / 4 && std::ranges::any_of(addresses, is_unknown)) {
    refreshed_ns_ = snapshot.time_ns;
    image_.refresh();
    named_.clear();
    addresses = image_.unwind(snapshot);
  }
  HostStack stack;
  std::ranges::reverse(addresses);
  for (const uint64_t address : addresses) {
    for (const HostFrame* frame : frames_at(address)) {
      // A run of frames without symbols in one library is one frame.
      if (stack.empty() || frame != stack.back() || !frame->name.starts_with('[')) stack.push_back(frame);
    }
  }
  // What starts a thread says nothing.
  const auto own = std::ranges::find(stack, false, &HostFrame::library);
  if (own != stack.end()) stack.erase(stack.begin(), own);
  return stack;
}

}  // namespace gpudiag
