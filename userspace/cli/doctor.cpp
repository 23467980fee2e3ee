#include <unistd.h>

#include "base/output.h"
#include "cli/board_gate.h"
#include "cli/commands.h"
#include "cli/history_source.h"
#include "health/diagnose.h"
#include "health/since.h"
#include "health/unplug.h"
#include "probe/holders.h"
#include "probe/pci.h"
#include "render/catalogue.h"
#include "render/diagnosis.h"
#include "render/unplug.h"

namespace gpudiag {
namespace {

Result<int> explain(const std::string& id) {
  const std::optional<std::string> text = id == "all" ? explain_all_findings() : explain_finding(id);
  if (!text) return fail("no finding has the id '{}'", id).hint("`gpudiag doctor --explain all` lists them");
  GPUDIAG_CHECK(print_result(*text));
  return kExitSuccess;
}

Result<int> check_unplugging(const HistorySource& source, bool json) {
  GPUDIAG_TRY(const auto chosen, source.chosen_device());
  GPUDIAG_TRY(const SnapshotOptions options, source.snapshot_options());
  History history = probe_topology(default_sysfs_root(), options.also);
  history.probed = true;
  GPUDIAG_CHECK(require_device(history, chosen));
  std::vector<UnplugCheck> checks = plan_unplug_checks(history, chosen);
  bool safe = true;
  for (UnplugCheck& check : checks) {
    check.use = find_holders(default_sysfs_root(), default_proc_root(), check.leaving);
    safe = safe && check.verdict() == UnplugVerdict::kSafe;
  }
  GPUDIAG_CHECK(print_result(json ? unplug_json(checks) : unplug_text(checks, text_style_of(STDOUT_FILENO))));
  return safe ? kExitSuccess : kExitFinding;
}

struct DoctorCommand {
  HistorySource source;
  BoardGate gate;
  std::string explained;
  std::vector<std::string> since;
  bool unplug = false;
  bool verbose = false;
  bool json = false;

  void declare(Arguments& arguments) {
    source.declare(arguments);
    arguments.option("--since", since, "TIME",
                     "Judge only what came after a time or within a duration: 14:30, 10m");
    arguments.flag("--unplug", unplug, "Say whether unplugging is safe, and what holds the GPU");
    arguments.option("--explain", explained, "ID", "Describe a kind of finding, or `all`");
    arguments.flag("-v,--verbose", verbose, "Show all evidence, remedies and events");
    arguments.json(json);
    arguments.reads_whole_folders();
    gate.declare(arguments);
    arguments.exclusive("--unplug", "FILE");
    arguments.exclusive("--unplug", "--since");
    arguments.exclusive("--unplug", "--host");
    arguments.exclusive("--explain", "--since");
    arguments.exclusive("--explain", "--unplug");
    arguments.exclusive("--explain", "FILE");
    arguments.exclusive("--explain", "--json");
    arguments.examples(
        "  sudo gpudiag doctor\n"
        "  sudo gpudiag doctor --since 10m\n"
        "  gpudiag doctor lspci.txt dmesg.txt nvidia-bug-report.log.gz\n"
        "  journalctl -k -b -1 | gpudiag doctor -");
  }

  Result<int> run() const {
    if (!explained.empty()) return explain(explained);
    if (gate.wanted()) return gate.run(source, json);
    if (unplug) return check_unplugging(source, json);
    GPUDIAG_TRY(const auto chosen, source.chosen_device());
    // As a list, an empty value from a script's unset variable is told from none.
    if (since.size() > 1) return fail("--since may be given only once");
    GPUDIAG_TRY(std::vector<HostHistory> hosts, source.load_hosts());
    for (HostHistory& host : hosts) {
      const bool unread = hosts.size() > 1 && host.history.lines.known == 0;
      if (!since.empty() && !unread) GPUDIAG_CHECK(keep_since(host.history, since.front()));
    }
    const Diagnosis diagnosis = diagnose_hosts(hosts, chosen);
    GPUDIAG_CHECK(print_result(json ? diagnosis_json(diagnosis)
                                    : diagnosis_text(diagnosis, text_style_of(STDOUT_FILENO), verbose)));
    return diagnosis.severity > Severity::kInfo ? kExitFinding : kExitSuccess;
  }
};

}  // namespace

Action declare_doctor(Arguments& arguments) { return declare_command<DoctorCommand>(arguments); }

}  // namespace gpudiag
