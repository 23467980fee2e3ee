#pragma once

#include <optional>

#include "model/diagnosis.h"
#include "model/history.h"

namespace gpudiag {

// Examines every GPU, or else the one device, which may be of any kind.
Diagnosis diagnose(const History& history, std::optional<PciAddress> only = std::nullopt);

// Every kind of finding that diagnose() can give.
std::vector<const FindingType*> machine_finding_types();

// The diagnosis of the host that is worst off, with the verdicts of all.
Diagnosis diagnose_hosts(const std::vector<HostHistory>& hosts, std::optional<PciAddress> only);

}  // namespace gpudiag
