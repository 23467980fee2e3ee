// What `doctor` reads: kernel logs, lspci, boltctl, nvidia-smi and archives of them.
#include "harness.h"
#include "health/diagnose.h"
#include "health/subjects.h"
#include "read/history_reader.h"
#include "render/diagnosis.h"
#include "render/topology.h"

void gpudiag::fuzz(std::string_view bytes) {
  Result<Input> input = Input::open(file_holding(bytes));
  HistoryReader reader;
  reader.keep_hosts_apart();
  if (!input || !reader.read(*input)) return;
  const std::vector<HostHistory> hosts = reader.finish_hosts();
  const History& history = hosts.front().history;
  const Diagnosis diagnosis = diagnose_hosts(hosts, std::nullopt);
  const Subjects subjects(history, std::nullopt);
  const std::string text = diagnosis_text(diagnosis, {}, true) + topology_text(history, subjects.paths(), {});
  require(text.find('\x1b') == std::string::npos, "other people's text stays text");
  diagnosis_json(diagnosis);
  topology_json(history, subjects.paths());
}
