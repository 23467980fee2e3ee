// How a command declares its arguments. A thin layer over CLI11, whose header is too slow to compile once per
// command.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "cli/output_kinds.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace gpudiag {

constexpr int kExitSuccess = 0;
constexpr int kExitFinding = 1;  // A finding at warning or above, or a failed check.
constexpr int kExitBadInput = 2;

// Names are CLI11's: "-o,--output" is an option, and "FILE" is positional. `unit` is the word shown for the
// value in help. A positional shows its name, unless `unit` spells out a form with "...".
class Arguments {
 public:
  explicit Arguments(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& target, const std::string& help);
  void option(const std::string& name, std::string& target, const std::string& unit, const std::string& help);
  void option(const std::string& name, int64_t& target, const std::string& unit, const std::string& help);
  // A positional takes all remaining words, and an option may be repeated.
  void option(const std::string& name, std::vector<std::string>& target, const std::string& unit,
              const std::string& help);
  void duration(const std::string& name, int64_t& target_ns, const std::string& help);
  void size(const std::string& name, int64_t& target_bytes, const std::string& help);
  void json(bool& target) { flag("--json", target, "Print JSON"); }

  // A file that the command writes. This adds --force, and the command runs only if cli/output_guard.h
  // agrees. The positionals, and the other options whose unit is FILE or LINK, count as inputs.
  void output(const std::string& name, std::string& target, const OutputKind& kind, const std::string& help);
  // A folder among the inputs is read whole, and not only for its traces.
  void reads_whole_folders() { whole_folders_ = true; }

  // The program to run: every word after "--", untouched. A program without options needs no "--".
  void program(std::vector<std::string>& target);
  std::vector<std::string>* program() const { return program_; }

  // These qualify arguments that were declared before.
  void require(const std::string& name);
  void exclusive(const std::string& name, const std::string& other);

  void examples(const std::string& text);

  // For the parser: after the command's declarations, and after parsing.
  void declare_force();
  Result<> check_outputs() const;

 private:
  struct Output {
    const CLI::Option* option;
    const std::string* path;
    OutputKind kind;
  };

  CLI::App& app_;
  std::vector<Output> outputs_;
  bool force_ = false;
  bool whole_folders_ = false;
  std::vector<std::string>* program_ = nullptr;
};

// Declares the arguments, and returns what to run once they are parsed. That gives the exit status; an error
// is printed and exits with kExitBadInput.
using Action = std::function<Result<int>()>;

struct Command {
  std::string_view name;
  std::string_view summary;
  Action (*declare)(Arguments&);
};

// The `declare` of a command written as a struct with `void declare(Arguments&)` and `Result<int> run()`.
template <typename T>
Action declare_command(Arguments& arguments) {
  auto command = std::make_shared<T>();
  command->declare(arguments);
  return [command] { return command->run(); };
}

int run_command_line(const std::vector<Command>& commands, int argc, char** argv);

}  // namespace gpudiag
