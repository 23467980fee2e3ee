// The steps that a program or its profiler marked with ranges.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analysis/intervals.h"
#include "analysis/record_index.h"

namespace gpudiag {

struct StepMarks {
  std::string name;             // Without its number: "ProfilerStep". Empty if nothing marks steps.
  std::vector<Interval> steps;  // When the host issued each step's work, in order.
  bool at_ends = false;         // The ranges are the last part of each step, and not all of it.
};

// The ranges of one process that may mark its steps. `issued_ns` are the ascending times at which it issued
// work to one GPU. Steps far from all of those may be left out.
class MarkingRanges {
 public:
  MarkingRanges(const Capture& capture, const ProcessRecords& process);

  // From ProfilerStep, else from the optimizer's ranges, else from ranges that are named like a step.
  StepMarks step_marks(std::span<const int64_t> issued_ns) const;

  // From one batch of PyTorch's DataLoader to the next.
  StepMarks batch_marks(std::span<const int64_t> issued_ns) const;
  size_t batches() const { return batches_.size(); }

  // Whether one call of an nn.Module lasted throughout `time`.
  bool within_one_module(Interval time) const;

 private:
  std::map<std::string, std::vector<Interval>> by_name_;
  std::vector<Interval> batches_;
  std::vector<Interval> modules_;  // Those within no other, in order.
};

}  // namespace gpudiag
