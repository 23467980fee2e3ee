// Collects one boot's events in bounded memory.
#pragma once

#include <deque>
#include <unordered_map>

#include "model/history.h"
#include "read/line.h"

namespace gpudiag {

class BootRecorder {
 public:
  struct Occurrence {
    std::optional<int64_t> time_ns;
    std::string_view when;
    int64_t count = 1;
  };

  // Returns false if the event needed a new run and `may_grow` forbade that.
  bool add(const Event& event, const Line& line, const Occurrence& occurrence, bool may_grow);

  // The lines are no longer in the order of their times, as when two greps of one log are pasted.
  void note_disorder() { disordered_ = true; }

  size_t size() const { return events_.size(); }
  std::vector<EventRun> finish();

 private:
  // What the events of a series share.
  struct Key {
    EventKind kind = EventKind::kRoutine;
    std::optional<PciAddress> device;
    int code = 0;
    std::string detail;

    bool operator==(const Key&) const = default;
  };

  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  struct Series {
    std::vector<size_t> runs;                             // Into events_.
    std::deque<std::pair<int64_t, int64_t>> last_minute;  // Times and counts.
    int64_t last_minute_count = 0;
  };

  static size_t bit_of(const Key& key);
  bool has_series(const Key& key);
  bool seen_before(const Series& series, int64_t time_ns) const;
  static int64_t count_last_minute(Series& series, const Occurrence& occurrence);

  std::vector<EventRun> events_;
  std::unordered_map<Key, Series, KeyHash> series_;
  // Once there is no room, most events are of no series. These bits tell so without a miss of the cache.
  std::vector<bool> hash_bits_;
  Key key_;  // A member, so that looking a series up does not allocate.
  int64_t order_ = 0;
  bool disordered_ = false;
};

}  // namespace gpudiag
