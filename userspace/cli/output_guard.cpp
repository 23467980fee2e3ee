#include "cli/output_guard.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/destination.h"
#include "base/input.h"
#include "base/units.h"
#include "import/folder.h"

namespace gpudiag {
namespace {

// The list of GPUs comes before the mark of a Chrome trace.
constexpr size_t kHeadBytes = 256 * kKiB;

std::filesystem::path place_of(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

// Fails unless the file is empty or of that kind.
Result<> require_kind(const std::string& path, const OutputKind& kind) {
  std::error_code ignored;
  if (std::filesystem::file_size(path, ignored) == 0) return {};
  Result<Input> input = Input::open(path);
  const Result<std::string_view> head = input ? input->peek(kHeadBytes) : fail(input.error());
  if (!head) return fail("it exists, and what it holds is unknown: {}", head.error().message);
  const ExistingFile file{path, *head, input->compressed()};
  if (file.gzipped == kind.gzipped && kind.matches(file)) return {};
  const std::string_view what = describe_existing(file);
  return fail("it {}, and {}not {}", what.empty() ? "exists" : fmt::format("is {}", what),
              what.empty() ? "is " : "", kind.what);
}

// `is_own`: earlier output may lie in a folder of logs, and is none of them.
bool is_input(const std::string& output, bool is_own, const NamedInputs& inputs) {
  const auto is_output = [&](const std::string& path) { return same_file(path, output); };
  for (const std::string& given : inputs.paths) {
    const Result<InputFiles> files = expand_folders({given == "-" ? "/dev/stdin" : given});
    if (files && std::ranges::any_of(files->paths, is_output)) return true;
    if (inputs.whole_folders && !is_own &&
        place_of(output).native().starts_with((place_of(given) / "").native()))
      return true;
  }
  return std::ranges::any_of(inputs.words, is_output);
}

// As in `-o rank*.db`, where each file is earlier output of this command.
bool is_first_of_the_inputs(const NamedOutput& output) {
  std::error_code ignored;
  return series_of(output.path) == series_of(output.next_input) &&
         std::filesystem::is_regular_file(output.next_input, ignored) &&
         std::filesystem::file_size(output.path, ignored) > 0 && require_kind(output.next_input, output.kind);
}

Result<> guard_existing_file(const Destination& destination, const NamedOutput& output,
                             const NamedInputs& inputs, bool force) {
  Result<> own = require_kind(destination.path, output.kind);
  if (is_input(destination.path, own.has_value(), inputs))
    return fail("cannot write {}: it is also an input", output.path)
        .hint("choose another name for the output");
  if (force) return {};
  if (own && is_first_of_the_inputs(output))
    own = fail("it is numbered like {}, which follows it as an input", output.next_input);
  if (own) return {};
  return fail("cannot write {}: {}", output.path, own.error().message)
      .hint(fmt::format(
          "if the output's name is missing after {}, put it there; to replace this file, add --force",
          output.option));
}

}  // namespace

Result<> guard_outputs(const std::vector<NamedOutput>& outputs, const NamedInputs& inputs, bool force) {
  std::map<std::filesystem::path, std::string> taken;
  for (const NamedOutput& output : outputs) {
    GPUDIAG_TRY(const Destination destination, Destination::of(output.path));
    if (destination.is_stream) continue;
    if (const auto [other, is_new] = taken.emplace(place_of(destination.path), output.option); !is_new)
      return fail("{} and {} name the same file", other->second, output.option);
    GPUDIAG_CHECK(destination.refuse_if_live());
    if (destination.is_file) GPUDIAG_CHECK(guard_existing_file(destination, output, inputs, force));
  }
  return {};
}

Result<> make_way_for_log(const std::string& path) {
  GPUDIAG_TRY(const Destination destination, Destination::of(path));
  if (!destination.is_file || require_kind(destination.path, monitor_log_output())) return {};
  return write_file_atomically(path, "");
}

}  // namespace gpudiag
