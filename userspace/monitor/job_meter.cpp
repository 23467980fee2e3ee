#include "monitor/job_meter.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "analysis/jobs/job_report.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// A job that waits for longer has the start of its wait counted as the rest.
constexpr int64_t kJobMemoryNs = 10 * kSecond;
// At long intervals, a sample is about the latest jobs.
constexpr size_t kMostJobsInSample = 200'000;

}  // namespace

// The scheduler comes with a driver, which an eGPU can bring at any time.
void JobMeter::open() {
  Result<KernelTrace> trace = KernelTrace::open_jobs(sysfs_);
  if (trace) {
    source_.emplace(*std::move(trace), sysfs_, 0, std::nullopt);
    problem_.reset();
  } else if (geteuid() != 0 && has_gpu_scheduler(sysfs_)) {
    problem_ = {"only root can read the kernel's tracepoints", "run with sudo"};
  } else {
    problem_ = trace.error();
  }
}

void JobMeter::add_jobs(MonitorSample& sample, const std::map<std::string, Note>& untraceable) {
  Capture& seen = source_->seen();
  const size_t finished = seen.jobs.size();
  int64_t oldest_ns = sample.end_ns;
  for (const Job& job : source_->unfinished()) {
    seen.jobs.push_back(job);
    oldest_ns = std::min(oldest_ns, job.start_ns);
  }
  const JobTimeline timeline(seen);
  const auto is_new = [&](uint32_t job) { return job >= reported_; };
  std::set<StringId> unplaced_rings;
  for (const Job& job : seen.jobs) {
    if (job.device == kNoId) unplaced_rings.insert(job.ring);
  }
  std::set<std::string> possible_gpus;
  for (const StringId ring : unplaced_rings) {
    for (std::string& address : source_->gpus_with(seen.strings[ring]))
      possible_gpus.insert(std::move(address));
  }

  const std::vector<ProcessJobs> processes = summarise_job_processes(timeline, is_new);
  for (GpuSample& gpu : sample.gpus) {
    const std::string& address = gpu.gpu->address;
    if (untraceable.contains(address)) continue;
    gpu.jobs.emplace();
    std::ranges::copy_if(processes, std::back_inserter(*gpu.jobs), [&](const ProcessJobs& process) {
      return process.device != kNoId ? seen.devices[process.device].pci_address == address
                                     : possible_gpus.contains(address);
    });
  }
  sample.lost.insert(seen.lost.begin(), seen.lost.end());

  // What the jobs under way have waited behind is needed again, and so is what came just before that.
  seen.jobs.resize(finished);
  const int64_t needed_ns = oldest_ns;
  for (const Job& job : seen.jobs) {
    if (job.end_ns >= needed_ns) oldest_ns = std::min(oldest_ns, job.start_ns);
  }
  oldest_ns = std::max(oldest_ns, sample.end_ns - kJobMemoryNs);
  std::erase_if(seen.jobs, [&](const Job& job) { return job.end_ns < oldest_ns; });
  std::erase_if(seen.job_gaps, [&](const JobGap& gap) { return gap.end_ns < oldest_ns; });
  reported_ = seen.jobs.size();
}

void JobMeter::amend(MonitorSample* sample) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  const bool had_source = source_.has_value();
  if (!source_ && sample != nullptr) open();
  if (source_) {
    source_->drain();
    if (std::vector<Job>& jobs = source_->seen().jobs; jobs.size() > kMostJobsInSample) {
      source_->seen().count_lost(loss::kTraceExcessJobs, std::ssize(jobs) - kMostJobsInSample / 2);
      jobs.erase(jobs.begin(), jobs.end() - kMostJobsInSample / 2);
      reported_ = 0;
    }
  }
  if (sample == nullptr) return;
  const std::map<std::string, Note> untraceable = untraceable_gpus(sysfs_);
  for (const auto& [address, note] : untraceable) sample->missing.push_back({"jobs", note, address});
  if (problem_) sample->missing.push_back({"jobs", {"no jobs: " + problem_->message, problem_->hint}});
  if (had_source) add_jobs(*sample, untraceable);
}

void JobMeter::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  source_.reset();
}

}  // namespace gpudiag
