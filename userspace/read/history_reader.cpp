#include "read/history_reader.h"

#include <algorithm>
#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "machine/config_space.h"
#include "read/archive.h"
#include "read/binary_data.h"
#include "read/capture_history.h"
#include "read/host_labels.h"
#include "read/line_joiner.h"
#include "read/text_reader.h"

namespace gpudiag {
namespace {

constexpr size_t kPieceBytes = 64 << 10;
constexpr int kMaxArchiveDepth = 2;
constexpr size_t kMaxHosts = 1024;

// Text has neither so low a class code nor so low a header type.
bool looks_like_config_space(std::string_view bytes) {
  if (bytes.size() != 64 && bytes.size() != 256 && bytes.size() != 4096) return false;
  if (bytes.find_first_not_of('\xff') == std::string_view::npos) return true;
  const auto byte = [&](size_t offset) { return static_cast<uint8_t>(bytes[offset]); };
  return (byte(0) | byte(1)) != 0 && (byte(0x0b) <= 0x13 || byte(0x0b) == 0xff) && (byte(0x0e) & 0x7f) <= 2;
}

// The part of an archived path from "sys/" on; empty if there is none.
std::string_view sysfs_part(std::string_view path) {
  if (path.starts_with("sys/")) return path;
  const size_t at = path.find("/sys/");
  return at != std::string_view::npos ? path.substr(at + 1) : std::string_view();
}

}  // namespace

// One machine's lines of one file.
class HostStream {
 public:
  HostStream(TextReader& text, bool starts_log)
      : text_(text), joiner_([this](const Line& line) { read(line); }) {
    if (starts_log) text_.kernel_log().start_log();
  }
  HostStream(const HostStream&) = delete;
  HostStream& operator=(const HostStream&) = delete;

  void feed(const Line& line) { joiner_.feed(line); }

  // Returns whether any line was recognised.
  bool finish() {
    joiner_.finish();
    text_.end_file();
    return recognised_;
  }

 private:
  void read(const Line& line) {
    const bool known = text_.read(line);
    recognised_ = recognised_ || known;
    LineCounts& counts = text_.history().lines;
    if (!line.text.empty()) ++(known ? counts.known : counts.unknown);
  }

  TextReader& text_;
  LineJoiner joiner_;
  bool recognised_ = false;
};

class HistoryReader::State {
 public:
  TextReader text;  // The first host's.
  bool hosts_apart = false;
  std::string first_host;
  std::map<std::string, TextReader, std::less<>> other_hosts;

  Result<bool> read_stream(const std::string& name, const ByteSource& source, int depth) {
    std::string piece(kPieceBytes, '\0');
    GPUDIAG_TRY(size_t size, source(piece.data(), piece.size()));
    const std::string_view head(piece.data(), size);
    if (looks_like_archive(head)) return read_entries(name, head, source, depth);
    if (looks_like_config_space(head)) {
      read_config_space(name, head);
      return true;
    }
    if (std::optional<Error> binary = explain_binary_data(name, head)) {
      if (depth == 0) text.history().gaps.push_back({"file", binary->message, binary->hint});
      return false;
    }
    if (head.starts_with(kSnapshotMarker)) {
      const auto version = match_start(head.substr(kSnapshotMarker.size()), "%d");
      if (version && version->number(0) > kSnapshotVersion)
        return fail("{} was written by a newer gpudiag", name).hint("update gpudiag to read it");
    }
    return read_lines(name, piece, size, source);
  }

 private:
  // `piece` holds the first `size` bytes.
  Result<bool> read_lines(const std::string& name, std::string& piece, size_t size,
                          const ByteSource& source) {
    const std::string_view head(piece.data(), size);
    // The module's history belongs on the timeline of the log before it.
    HostStream first(text, !head.starts_with("capacity: ") && !head.starts_with("schema: "));
    std::map<std::string, HostStream, std::less<>> others;
    HostLabels labels(hosts_apart ? head : "");
    std::string prompt;  // The command that all hosts ran.
    bool too_many = false;
    LineSplitter lines(name, [&](Line line) {
      const std::string_view host = hosts_apart ? labels.take(line) : "";
      if (first_host.empty() && !host.empty()) first_host = host;
      if (host.empty() && contains_any(line.text.substr(0, 80), {"pdsh ", "clush "})) {
        prompt = line.text;
        for (auto& [other, stream] : others) stream.feed(line);
      }
      if (host.empty() || host == first_host) return first.feed(line);
      auto stream = others.find(host);
      if (stream == others.end()) {
        too_many = too_many || (other_hosts.size() + 1 >= kMaxHosts && !other_hosts.contains(host));
        if (too_many) return;
        stream = others.try_emplace(std::string(host), other_hosts[std::string(host)], true).first;
        stream->second.feed({line.source, line.number, prompt});
      }
      stream->second.feed(line);
    });
    while (size > 0 && !too_many) {
      lines.feed(std::string_view(piece.data(), size));
      GPUDIAG_TRY(size, source(piece.data(), piece.size()));
    }
    lines.finish();
    if (too_many) return fail("{} names more than {} hosts", name, kMaxHosts).hint("pass fewer at a time");
    bool recognised = first.finish();
    for (auto& [host, stream] : others) recognised = stream.finish() || recognised;
    if (lines.cut_lines() > 0) text.history().lost[loss::kEndsOfLongLines] += lines.cut_lines();
    return recognised;
  }

  void read_config_space(const std::string& name, std::string_view bytes) {
    const PciAddress address = pci_address_in_file_name(name).value_or(kUnknownAddress);
    text.add_device(decode_config_space(address, bytes, [&](size_t offset) {
      return Evidence{name, 0, fmt::format("offset {:#x}", offset), ""};
    }));
  }

  Result<bool> read_entry(const std::string& archive, const ArchiveEntry& entry, int depth) {
    const std::string name = entry.path.empty() ? archive : archive + ":" + entry.path;
    const std::string_view sysfs_path = sysfs_part(entry.path);
    if (!entry.link_target.empty()) return text.sysfs().add_link(sysfs_path, entry.link_target, name);
    if (contains(entry.path, kSnapshotCoreDumps)) return false;
    if (sysfs_path.empty()) return read_stream(name, entry.content, depth + 1);
    std::string content(8192, '\0');  // No attribute is larger than half of this.
    GPUDIAG_TRY(const size_t size, entry.content(content.data(), content.size()));
    return text.sysfs().add_file(sysfs_path, {content.substr(0, size), name});
  }

  Result<bool> read_entries(const std::string& name, std::string_view head, const ByteSource& rest,
                            int depth) {
    if (depth >= kMaxArchiveDepth) {
      ++text.history().lost[loss::kNestedArchives];
      return false;
    }
    bool recognised = false;
    GPUDIAG_CHECK(read_archive(name, head, rest, [&](const ArchiveEntry& entry) -> Result<> {
      GPUDIAG_TRY(const bool known, read_entry(name, entry, depth));
      recognised = recognised || known;
      return {};
    }));
    text.end_snapshot();
    return recognised;
  }
};

HistoryReader::HistoryReader() : state_(std::make_unique<State>()) {}
HistoryReader::~HistoryReader() = default;

Result<bool> HistoryReader::read(Input& input) {
  if (const std::string_view path = sysfs_part(input.name());
      path.starts_with("sys/bus/") || path.starts_with("sys/devices/pci")) {
    GPUDIAG_TRY(const std::string_view content, input.peek(8192));
    state_->text.sysfs().add_file(path, {std::string(content), input.name()});
    return true;
  }
  Result<bool> recognised = state_->read_stream(
      input.name(), [&](char* buffer, size_t size) { return input.read(buffer, size); }, 0);
  if (input.truncated()) ++state_->text.history().lost[loss::kEndsOfCutFiles];
  return recognised;
}

void HistoryReader::read(const Snapshot& snapshot) {
  for (const SnapshotFile& file : snapshot) {
    if (file.path.starts_with("sys/")) {
      state_->text.sysfs().add_file(file.path, {file.content, file.source});
      continue;
    }
    if (file.path.starts_with(kSnapshotCoreDumps)) continue;
    std::string_view rest = file.content;
    const auto take = [&](char* buffer, size_t size) -> Result<size_t> {
      const size_t taken = rest.copy(buffer, size);
      rest.remove_prefix(taken);
      return taken;
    };
    if (!state_->read_stream(file.source, take, kMaxArchiveDepth))
      ++state_->text.history().lost[loss::kUnreadableFiles];
  }
  state_->text.end_snapshot();
}

void HistoryReader::read(const Capture& capture, const std::string& name, TimeLimits times) {
  read_capture_history(capture, name, times, state_->text);
}

void HistoryReader::add(const History& known) {
  for (const auto& [address, device] : known.devices) state_->text.add_device(device);
  History& history = state_->text.history();
  history.routers = known.routers;
  history.gpus = known.gpus;
  history.virtual_machine = known.virtual_machine;
}

void HistoryReader::keep_hosts_apart() { state_->hosts_apart = true; }

std::vector<HostHistory> HistoryReader::finish_hosts() {
  std::vector<HostHistory> hosts;
  hosts.push_back({state_->first_host, finish()});
  for (auto& [name, text] : state_->other_hosts) hosts.push_back({name, text.finish()});
  return hosts;
}

History HistoryReader::finish() { return state_->text.finish(); }

}  // namespace gpudiag
