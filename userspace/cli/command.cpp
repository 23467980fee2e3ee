#include "cli/command.h"

#include <fcntl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/installation.h"
#include "base/output.h"
#include "base/pattern.h"
#include "base/temporary_path.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/help.h"
#include "cli/output_guard.h"

namespace gpudiag {
namespace {

CLI::Option* add_quantity(CLI::App& app, const std::string& name, int64_t& target,
                          Result<int64_t> (*parse)(std::string_view), const std::string& help) {
  const auto assign = [&target, parse, name](const std::string& text) {
    const Result<int64_t> value = parse(text);
    if (!value) {
      throw CLI::ValidationError(
          name.substr(name.rfind(',') + 1),
          value.error().message + (value.error().hint.empty() ? "" : "; ") + value.error().hint);
    }
    target = *value;
  };
  return app.add_option_function<std::string>(name, assign, help);
}

Result<int64_t> parse_whole_number(std::string_view text) {
  if (const std::optional<int64_t> number = parse_int(text)) return *number;
  return fail("'{}' is not a whole number", text);
}

// Otherwise the first file that we open would take a closed stream's number, and get its messages. The
// stand-ins fail as a closed descriptor does, and a program that we start still finds them closed.
void reserve_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
  }
}

ArgumentHelp describe_option(const CLI::Option& option) {
  ArgumentHelp argument{.value = option.get_expected_max() > 0 ? option.get_type_name() : "",
                        .text = option.get_description(),
                        .repeatable = option.get_expected_max() > 1,
                        .required = option.get_required()};
  for (const std::string& name : option.get_snames()) argument.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) argument.names.push_back("--" + name);
  if (option.get_positional() && !contains(argument.value, "...")) {
    argument.value = option.get_name() + (argument.repeatable ? "..." : "");
  } else if (option.get_positional()) {
    argument.required = true;
  }
  return argument;
}

// CLI11 says "--html: 1 required FILE missing" and "--top: At Most 1 required but received 2".
std::string in_plain_words(const std::string& message) {
  if (const auto match = match_start(message, "%*: 1 required %w missing"))
    return fmt::format("{} must be followed by {}", match->text(0), match->text(1));
  if (const auto match = match_start(message, "%*: At Most 1 required"))
    return fmt::format("{} may be given only once", match->text(0));
  return message;
}

// The first positional, if it came right after `option`.
std::string positional_after(const CLI::App& app, const CLI::Option* option) {
  const std::vector<CLI::Option*>& order = app.parse_order();
  const auto first = std::ranges::find_if(order, &CLI::Option::get_positional);
  return first != order.end() && first != order.begin() && first[-1] == option ? (*first)->results().front()
                                                                               : "";
}

// One command, ready to parse its words.
class Parser {
 public:
  explicit Parser(const Command& command) : command_(command), arguments_(app_) {
    app_.set_help_flag();
    app_.allow_extras();
    action_ = command.declare(arguments_);
    arguments_.declare_force();
    app_.set_help_flag("-h,--help", "Print this help");
  }

  CommandHelp help() const {
    CommandHelp help{std::string(command_.name), std::string(command_.summary), {}, app_.get_footer()};
    for (const CLI::Option* option : app_.get_options()) help.arguments.push_back(describe_option(*option));
    return help;
  }

  Result<int> run(std::vector<std::string> words) {
    // CLI11 never sees the program's words, some of which it would take apart.
    std::vector<std::string>* const program = arguments_.program();
    const auto dashes = program != nullptr ? std::ranges::find(words, "--") : words.end();
    std::vector<std::string> reversed(std::make_reverse_iterator(dashes), words.rend());
    try {
      app_.parse(reversed);
    } catch (const CLI::CallForHelp&) {
      GPUDIAG_CHECK(print_result(help_text(help(), text_style_of(STDOUT_FILENO).width)));
      return kExitSuccess;
    } catch (const CLI::ParseError& error) {
      GPUDIAG_CHECK(refuse_extras());
      return fail("{}", in_plain_words(error.what())).hint(see_help());
    }
    GPUDIAG_CHECK(refuse_extras());
    if (dashes != words.end())
      program->insert(program->end(), program->empty() ? dashes + 1 : dashes, words.end());
    GPUDIAG_CHECK(arguments_.check_outputs());
    return action_();
  }

 private:
  std::string see_help() const { return fmt::format("see gpudiag {} --help", command_.name); }

  Result<> refuse_extras() const {
    for (const std::string& word : app_.remaining()) {
      if (word == "--") continue;
      if (!word.starts_with('-'))
        return fail("{} does not expect '{}'", command_.name, word).hint(see_help());
      std::vector<std::string> names;
      for (const ArgumentHelp& argument : help().arguments)
        names.insert(names.end(), argument.names.begin(), argument.names.end());
      const std::string meant = closest_word(word.substr(0, word.find('=')), names);
      const bool for_program = arguments_.program() != nullptr && !arguments_.program()->empty();
      return fail("{} has no option {}", command_.name, word)
          .hint(!meant.empty() ? fmt::format("did you mean {}?", meant)
                : for_program  ? "if it is the program's, put -- before the program"
                               : see_help());
    }
    return {};
  }

  const Command& command_;
  CLI::App app_;
  Arguments arguments_;
  Action action_;
};

Result<int> dispatch_command(const std::vector<Command>& commands, std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "help" && !words[1].starts_with('-')) words = {words[1], "--help"};
  const std::string first = words.empty() ? "" : words[0];
  std::vector<CommandHelp> helps;
  std::vector<std::string> names = {"help", "--help", "--version"};
  for (const Command& command : commands) {
    if (command.name == first) return Parser(command).run({words.begin() + 1, words.end()});
    names.emplace_back(command.name);
  }
  helps.reserve(commands.size());
  for (const Command& command : commands) helps.push_back(Parser(command).help());

  if (words.empty()) {
    print_progress(overview_text(helps, text_style_of(STDERR_FILENO).width));
    return kExitBadInput;
  }
  if (first == "--version") {
    GPUDIAG_CHECK(print_result(fmt::format("gpudiag {}\n", version())));
  } else if (first == "help" || first == "--help" || first == "-h") {
    const bool json = words.back() == "--json";
    GPUDIAG_CHECK(
        print_result(json ? help_json(helps) : overview_text(helps, text_style_of(STDOUT_FILENO).width)));
  } else {
    const std::string meant = closest_word(first, names);
    return fail("'{}' is not a command", first)
        .hint(meant.empty() ? "see gpudiag --help" : fmt::format("did you mean {}?", meant));
  }
  return kExitSuccess;
}

}  // namespace

void Arguments::flag(const std::string& name, bool& target, const std::string& help) {
  app_.add_flag(name, target, help);
}

void Arguments::option(const std::string& name, std::string& target, const std::string& unit,
                       const std::string& help) {
  app_.add_option(name, target, help)->type_name(unit);
}

void Arguments::option(const std::string& name, int64_t& target, const std::string& unit,
                       const std::string& help) {
  add_quantity(app_, name, target, parse_whole_number, help)->type_name(unit);
}

void Arguments::option(const std::string& name, std::vector<std::string>& target, const std::string& unit,
                       const std::string& help) {
  CLI::Option* added = app_.add_option(name, target, help)->type_name(unit);
  added->allow_extra_args(added->get_positional());
}

void Arguments::duration(const std::string& name, int64_t& target_ns, const std::string& help) {
  add_quantity(app_, name, target_ns, parse_duration_ns, help)->type_name("TIME");
}

void Arguments::size(const std::string& name, int64_t& target_bytes, const std::string& help) {
  add_quantity(app_, name, target_bytes, parse_size_bytes, help)->type_name("SIZE");
}

void Arguments::output(const std::string& name, std::string& target, const OutputKind& kind,
                       const std::string& help) {
  outputs_.push_back({app_.add_option(name, target, help)->type_name("FILE"), &target, kind});
}

void Arguments::declare_force() {
  if (!outputs_.empty()) flag("--force", force_, "Replace a file that is not this command's earlier output");
}

Result<> Arguments::check_outputs() const {
  std::vector<NamedOutput> outputs;
  for (const auto& [option, path, kind] : outputs_) {
    const std::string name =
        option->get_snames().empty() ? option->get_name() : "-" + option->get_snames()[0];
    if (path->starts_with('-') && app_.get_option_no_throw(*path) != nullptr)
      return fail("{} must be followed by FILE, and {} is an option", name, *path);
    if (!path->empty() || name == "-o") {
      outputs.push_back({name, *path, kind, positional_after(app_, option)});
    } else if (option->count() > 0) {
      print_error({fmt::format("the name after {} is empty, so no such file is written", name), ""});
    }
  }
  NamedInputs inputs{.whole_folders = whole_folders_};
  if (program_ != nullptr) inputs.words = *program_;
  for (const CLI::Option* option : app_.get_options()) {
    const std::string unit = option->get_type_name();
    const bool names_file = option->get_positional() ? program_ == nullptr : unit == "FILE" || unit == "LINK";
    if (names_file && std::ranges::count(outputs_, option, &Output::option) == 0)
      inputs.paths.insert(inputs.paths.end(), option->results().begin(), option->results().end());
  }
  return guard_outputs(outputs, inputs, force_);
}

void Arguments::program(std::vector<std::string>& target) {
  option("COMMAND", target, "-- COMMAND...", "The program and its arguments");
  program_ = &target;
}

void Arguments::require(const std::string& name) { app_.get_option(name)->required(); }

void Arguments::exclusive(const std::string& name, const std::string& other) {
  app_.get_option(name)->excludes(other);
}

void Arguments::examples(const std::string& text) { app_.footer(text); }

int run_command_line(const std::vector<Command>& commands, int argc, char** argv) {
  reserve_standard_descriptors();
  remove_temporary_paths_on_signals();
  try {
    const Result<int> status = dispatch_command(commands, {argv + std::min(argc, 1), argv + argc});
    if (status) return *status;
    print_error(status.error());
  } catch (const std::bad_alloc&) {
    print_error({"out of memory", ""});
  }
  return kExitBadInput;
}

}  // namespace gpudiag
