// What a link test is asked to do, and what it found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "machine/topology.h"
#include "model/finding.h"
#include "model/history.h"

namespace gpudiag::linktest {

// Copies of this size are always measured, and are the ones that are judged.
constexpr int64_t kLargeCopyBytes = 64 * kMiB;

struct ExpectedLink {
  std::optional<int> generation;
  std::optional<int> width;
};

struct Options {
  std::vector<PciAddress> devices;  // Empty for all.
  std::vector<int64_t> sizes_bytes = {4 * kKiB, 64 * kKiB, kMiB, 16 * kMiB, kLargeCopyBytes};  // Ascending.
  int64_t soak_ns = kSecond;
  int64_t stall_ns = 30 * kSecond;
  ExpectedLink expect;
  int64_t min_percent = 70;
  std::optional<int64_t> max_errors;
};

enum class Direction { kToDevice, kToHost };

inline std::string_view name_of(Direction direction) {
  return direction == Direction::kToDevice ? "h2d" : "d2h";
}

struct Bandwidth {
  bool pinned = false;
  int64_t size_bytes = 0;
  double h2d_bytes_per_s = 0;
  double d2h_bytes_per_s = 0;
  double both_h2d_bytes_per_s = 0;  // With the two directions running at once.
  double both_d2h_bytes_per_s = 0;
};

// From the call until the host knows that the work is done.
struct Latency {
  std::optional<Direction> copy;  // Or else the launch of an empty kernel.
  std::optional<Direction> load;
  int64_t samples = 0;
  int64_t p50_ns = 0;
  int64_t p99_ns = 0;
};

struct Integrity {
  int64_t moved_bytes = 0;
  int64_t verified_bytes = 0;
  int64_t wrong_h2d_words = 0;
  int64_t wrong_d2h_words = 0;
};

// Both directions together, with all the GPUs loaded at once.
struct Soak {
  int64_t duration_ns = 0;
  double mean_bytes_per_s = 0;
  std::optional<double> slowest_second_bytes_per_s;
  int64_t link_changes = 0;
};

enum class ErrorKind { kReplay, kRetrain, kCorrectable, kNonfatal, kFatal };

inline std::string_view name_of(ErrorKind kind) {
  constexpr std::string_view kNames[] = {"replays", "retrains", "correctable", "nonfatal", "fatal"};
  return kNames[static_cast<size_t>(kind)];
}

// How far one readable counter rose.
struct ErrorCount {
  PciAddress device;
  std::string_view source;  // "nvml" or "aer"
  ErrorKind kind = ErrorKind::kReplay;
  int64_t in_test = 0;
  std::optional<int64_t> in_soak;
};

enum class Status { kPass, kFail, kUnknown };

inline std::string_view name_of(Status status) {
  constexpr std::string_view kNames[] = {"pass", "fail", "unknown"};
  return kNames[static_cast<size_t>(status)];
}

struct Check {
  std::string id;
  Status status = Status::kUnknown;
  std::string summary;
  std::string advice;
  std::vector<std::string> details;
};

struct Peer {
  PciAddress to;
  bool direct = false;  // Or else the driver copies through host memory.
  double bytes_per_s = 0;
  int64_t wrong_words = 0;
};

struct GpuResult {
  PciAddress address;
  std::string name;
  std::optional<int> max_payload_bytes;
  std::optional<int> numa_node;
  int64_t other_processes = 0;
  std::optional<Path> idle;    // Before the test woke the GPU.
  std::optional<Path> loaded;  // The worst state seen under load.
  std::vector<Bandwidth> bandwidth;
  std::vector<Latency> latency;
  std::vector<Peer> peers;
  std::optional<Soak> soak;
  Integrity integrity;
  std::vector<ErrorCount> errors;
  std::optional<Error> stopped;  // Why the test of this GPU did not finish.

  History history;  // Of this test alone.
  // Filled by judge().
  std::vector<Finding> findings;  // The checks of the link follow from these.
  std::optional<double> expected_bytes_per_s;
  std::vector<Check> checks;

  bool passed() const {
    for (const Check& check : checks) {
      if (check.status == Status::kFail) return false;
    }
    return true;
  }
};

struct Results {
  std::vector<GpuResult> gpus;
  std::vector<std::string> notes;
  int64_t duration_ns = 0;
  bool driver_hung = false;  // A thread is still inside the driver, so exit handlers may hang too.

  bool passed() const {
    for (const GpuResult& gpu : gpus) {
      if (!gpu.passed()) return false;
    }
    return true;
  }
};

}  // namespace gpudiag::linktest
