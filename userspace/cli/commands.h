// Every command. Each is defined in the file of its name.
#pragma once

#include "cli/command.h"

namespace gpudiag {

// This machine
Action declare_doctor(Arguments& arguments);
Action declare_topology(Arguments& arguments);
Action declare_bundle(Arguments& arguments);
Action declare_linktest(Arguments& arguments);
Action declare_retrain(Arguments& arguments);
Action declare_margin(Arguments& arguments);
Action declare_monitor(Arguments& arguments);

// Programs and their traces
Action declare_import(Arguments& arguments);
Action declare_record(Arguments& arguments);
Action declare_report(Arguments& arguments);
Action declare_export(Arguments& arguments);
Action declare_query(Arguments& arguments);
Action declare_diff(Arguments& arguments);
Action declare_source(Arguments& arguments);

// Crashes and hangs
Action declare_triage(Arguments& arguments);
Action declare_debug(Arguments& arguments);

}  // namespace gpudiag
