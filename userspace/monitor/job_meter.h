// Adds to each of the monitor's samples what every process's jobs waited for.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "model/monitor.h"
#include "watch/job_source.h"

namespace gpudiag {

class JobMeter {
 public:
  explicit JobMeter(std::string sysfs) : sysfs_(std::move(sysfs)) { open(); }

  // For WatchOptions::amend.
  void amend(MonitorSample* sample);

  // Stops tracing, on any thread.
  void close();

 private:
  void open();
  void add_jobs(MonitorSample& sample, const std::map<std::string, Note>& untraceable);

  const std::string sysfs_;
  std::mutex mutex_;
  std::optional<JobSource> source_;
  std::optional<Error> problem_;
  bool closed_ = false;
  size_t reported_ = 0;  // Of the jobs that are kept, those that an earlier sample had.
};

}  // namespace gpudiag
