// What each thread was inside at any time: its ranges, operators, Python frames and system calls.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/host/sampled_functions.h"
#include "analysis/intervals.h"
#include "model/capture.h"

namespace gpudiag {

struct OpenSpan {
  Interval time;
  StringId name = 0;
  StringId inputs = 0;
  std::optional<HostSpanKind> kind;  // Empty for a range.

  // The rest is for a sampled span, which has one line of a function.
  int64_t sample_gap_ns = 0;
  bool library = false;
  SampledFunction function;
  bool seen = true;  // False if no sample fell into the time that was asked about.

  bool sampled() const { return sample_gap_ns > 0; }
};

class SpanIndex {
 public:
  // Keeps a reference to `capture`. Only threads that make calls or were sampled are indexed.
  explicit SpanIndex(const Capture& capture);

  // The outermost first.
  std::vector<OpenSpan> stack_at(ThreadId thread, int64_t time_ns) const;
  // What is open around a call.
  std::vector<OpenSpan> stack_in(const Call& call) const;
  // The innermost operator around a call.
  std::optional<OpenSpan> operator_of(const Call& call) const;
  // Visits the parts of `interval` in order, each with the stack that holds throughout it. The first
  // sample within it also stands for the time before.
  void sweep(ThreadId thread, Interval interval,
             const std::function<void(Interval, std::span<const OpenSpan>)>& visit) const;

  size_t count(ThreadId thread) const { return nodes_[thread].size(); }
  bool has_samples() const { return !functions_.empty(); }

 private:
  struct Node {
    uint32_t record;  // In Capture::host_spans, and after those in Capture::ranges.
    uint32_t parent;  // The last to start of those that were open at its start, or kNoId.
  };

  Interval time_of(const Node& node) const;
  OpenSpan span_of(const Node& node) const;
  // By when a sample had been taken within `interval`, if one was. `stack` is that at its start.
  std::optional<int64_t> first_sample_ns(ThreadId thread, Interval interval,
                                         std::span<const OpenSpan> stack) const;
  size_t started_by(ThreadId thread, int64_t time_ns) const;
  // Visits what is open, the innermost first, until `visit` returns false.
  void walk_out(ThreadId thread, int64_t time_ns, auto&& visit) const;

  const Capture& capture_;
  std::vector<std::vector<Node>> nodes_;    // By thread, and then by start.
  std::vector<SampledFunction> functions_;  // By name. Empty without samples.
  mutable size_t hint_ = 0;
};

}  // namespace gpudiag
