#include "record/host/host_sampler.h"

#include "base/clock.h"
#include "base/units.h"
#include "probe/processes.h"

namespace gpudiag {

void HostSampler::drain(Capture& capture, CaptureIndex& index) {
  std::vector<Request> requests;
  for (ProcessId id = is_ours_.size(); id < capture.processes.size(); ++id) {
    const auto pid = static_cast<pid_t>(capture.processes[id].pid);
    is_ours_.push_back(is_or_descends_from(pid, program_));
    if (is_ours_.back()) requests.push_back({id, pid, pid});
  }
  requested_.resize(capture.threads.size());
  for (const Call& call : capture.calls) {
    const Thread& thread = capture.threads[call.thread];
    if (requested_[call.thread] || !is_ours_[thread.process]) continue;
    requested_[call.thread] = true;
    requests.push_back({thread.process, static_cast<pid_t>(capture.processes[thread.process].pid),
                        static_cast<pid_t>(thread.tid)});
  }

  std::map<ProcessId, HostSamples> seen;
  {
    const std::lock_guard lock(mutex_);
    requests_.insert(requests_.end(), requests.begin(), requests.end());
    seen.swap(seen_);
  }
  if (!requests.empty()) wake_.notify_one();
  for (const auto& [process, samples] : seen) {
    for (const Note& note : samples.notes) capture.add_note(note);
    stacks_ += samples.stacks;
    torn_ += samples.torn;
    for (const SampledSpan& span : samples.spans) {
      capture.host_spans.push_back({span.start_ns - origin_ns_, span.end_ns - origin_ns_,
                                    index.thread(process, span.tid), capture.strings.intern(span.frame->name),
                                    0, span.frame->kind, span.frame->library,
                                    static_cast<uint16_t>(span.gap_ns / kMicrosecond)});
    }
  }
  if (!thread_.joinable()) report_torn(capture);
}

// A few do not change what the samples show.
void HostSampler::report_torn(Capture& capture) {
  const int64_t torn = std::exchange(torn_, 0);
  if (100 * torn > stacks_) {
    capture.count_lost(loss::kHostTornSamples, torn);
  } else if (torn > 0) {
    capture.add_note(
        {fmt::format("Left out: {} of {} of the host, whose stack kept changing while it was read.",
                     format_count(torn), format_count(stacks_, "sample"))});
  }
}

void HostSampler::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void HostSampler::hand_over(ProcessId process, HostSamples& samples) {
  const std::lock_guard lock(mutex_);
  HostSamples& all = seen_[process];
  all.spans.insert(all.spans.end(), samples.spans.begin(), samples.spans.end());
  all.notes.insert(all.notes.end(), samples.notes.begin(), samples.notes.end());
  all.stacks += samples.stacks;
  all.torn += samples.torn;
  samples = {};
}

void HostSampler::run() {
  struct Sampled {
    std::unique_ptr<ProcessSampler> sampler;
    int64_t due_ns = 0;
  };
  std::map<ProcessId, Sampled> processes;
  HostSamples samples;
  for (int64_t due_ns = 0;;) {
    std::vector<Request> requests;
    {
      std::unique_lock lock(mutex_);
      wake_.wait_for(lock, std::chrono::nanoseconds(due_ns - monotonic_ns()),
                     [&] { return stopping_ || !requests_.empty(); });
      if (stopping_) break;
      requests.swap(requests_);
    }
    for (const auto& [process, pid, tid] : requests) {
      // A process that has ended keeps its place, since its id may by now be another's.
      const auto [entry, added] = processes.try_emplace(process);
      if (added) entry->second.sampler = std::make_unique<ProcessSampler>(pid, pace_, frames_);
      if (entry->second.sampler) entry->second.sampler->watch(tid);
    }
    due_ns = monotonic_ns() + 60 * kSecond;
    for (auto& [process, sampled] : processes) {
      if (sampled.sampler && sampled.due_ns <= monotonic_ns()) {
        const std::optional<int64_t> next_ns = sampled.sampler->sample(samples, tempo_);
        hand_over(process, samples);
        sampled.due_ns = next_ns.value_or(0);
        if (!next_ns) sampled.sampler.reset();
      }
      if (sampled.sampler) due_ns = std::min(due_ns, sampled.due_ns);
    }
  }
  for (auto& [process, sampled] : processes) {
    if (sampled.sampler) sampled.sampler->finish(samples);
    hand_over(process, samples);
  }
}

}  // namespace gpudiag
