// Fills a History from whatever a user brings. Inputs are recognised by content and read in bounded memory.
#pragma once

#include <memory>
#include <string>

#include "base/input.h"
#include "model/history.h"
#include "model/snapshot.h"

namespace gpudiag {

struct Capture;

// On a capture's clock.
struct TimeLimits {
  int64_t from_ns = INT64_MIN;
  int64_t to_ns = INT64_MAX;
};

class HistoryReader {
 public:
  HistoryReader();
  ~HistoryReader();

  // For input that may hold the output of several machines. It comes first.
  void keep_hosts_apart();

  // Text, raw config space, or an archive of such files. Returns whether anything in it was recognised.
  Result<bool> read(Input& input);
  void read(const Snapshot& snapshot);
  void read(const Capture& capture, const std::string& name, TimeLimits times = {});
  // Takes over the devices of another History. It comes first.
  void add(const History& known);

  // Instead of finish(), after keep_hosts_apart(). The first host also gets all that names no host.
  std::vector<HostHistory> finish_hosts();
  History finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace gpudiag
