// Reads kernel logs: divides them into boots, and keeps the events of each.
#pragma once

#include <deque>

#include "read/boot_recorder.h"
#include "read/firmware_record.h"
#include "read/log_prefix.h"

namespace gpudiag {

class KernelLogReader {
 public:
  // Returns whether the line is a kernel message.
  bool read(const Line& line, const LogLine& log);

  // An event from the module's history, which belongs on the timeline of the log before it.
  void add_from_module(const Event& event, const Line& line);
  // An event of a watched boot. Such events come in order, and all are on one clock.
  void add_watched(const Event& event, const Line& line, int64_t count);

  // The boot that is being read, for what it has besides events.
  Boot& boot(std::string_view source);
  // The present boot was looked at, at these two times. It holds for the logs that end before the next call.
  void set_clock(std::optional<std::pair<int64_t, int64_t>> uptime_and_utc_ns) { look_ = uptime_and_utc_ns; }

  // A line between messages may say where the next ones come from.
  void note_command(std::string_view command);
  void note_other(std::string_view text);

  // What follows is another log, whose last boot came `age` boots before the present one.
  void start_log(int age = 0);
  void start_boot();

  // A bug report says when it was made, which gives its logs their year and their end.
  void note_report_date(std::string_view text);
  void end_file();

  void finish(History& history);

 private:
  void advance_clock(LogLine log);
  void advance_uptime(int64_t uptime_ns, const LogLine& log);
  void note_time_of_day(const LogLine& log);
  void read_message(std::string_view message, const Line& line, const LogLine& log);
  bool complete(Event& event, const Line& line);
  bool complete_error(Event& event);
  bool complete_crash(Event& event, const Line& line);
  bool shows_unlogged_reboot(const LogLine& log) const;
  void place_excerpt(const LogLine& log);
  void follow_suspend(const Line& line, const LogLine& log);
  bool worth_keeping(const Event& event) const;
  void record(const Event& event, const Line& line, std::string_view when, int64_t count);

  // One boot's reading position.
  struct Cursor {
    BootRecorder recorder;
    Boot boot;
    bool has_lines = false;
    std::optional<bool> times_are_uptime;
    std::optional<int64_t> time_ns;
    std::optional<int64_t> wall_ns;
    std::string when;
    Calendar calendar;
    std::optional<int64_t> wall_offset_ns;  // Of the latest step of the clock.
    bool clock_stepped = false;
    std::optional<Event> last_corrected;
    int64_t suppressed = 0;  // Corrected errors whose device is yet to be named.
    std::optional<int> firmware_severity;
    FirmwareRecord firmware_record;
    std::string unnamed_router;
    std::optional<PciAddress> nvidia_device;  // Named on the first line of a message of several.
    int64_t nvidia_line = 0;
    std::optional<PciAddress> advisory_device;  // Its next non-fatal record only details a corrected error.
    bool in_advisory_record = false;
    std::optional<int> crash_kind;  // Of the trace that is being read, until a frame of it is a driver's.
    std::optional<int64_t> crash_line;
    bool has_start = false;  // Its log begins with the kernel's first message.
    bool nvidia_loaded = false;
    std::optional<Evidence> open_suspend;  // The machine has not been seen to wake from it.
    int64_t lines_after_suspend = 0;
    std::optional<int64_t> failure_ns;  // When a GPU last failed to start or wake.
    bool may_precede_failure = false;   // This excerpt may be of an earlier time, or of a run that went well.
  };

  Cursor cursor_;
  Event latest_event_;  // A member, so that no line allocates.
  std::deque<Boot> boots_;
  size_t boots_in_log_ = 0;
  int log_age_ = 0;
  std::optional<std::pair<int64_t, int64_t>> look_;
  std::optional<int64_t> report_utc_ns_;
  bool report_time_is_exact_ = false;  // Otherwise it is the end of the report's year.
  size_t stored_runs_ = 0;
  bool after_command_ = false;
  bool after_prose_ = false;
  int64_t prose_lines_ = 0;  // Since the last message, without a time of their own.
  bool after_reboot_ = false;
  bool virtual_machine_ = false;
  DeviceMap devices_;
  DeviceMap older_devices_;
  int64_t kernel_lines_ = 0;
  int64_t noise_lines_ = 0;
  int64_t lost_boots_ = 0;
  int64_t lost_events_ = 0;
};

}  // namespace gpudiag
