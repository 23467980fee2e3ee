#include <random>

#include "analysis/capture_builder.h"

namespace gpudiag {
namespace {

TEST(SharedGpu, IsHeldByOthersWheneverAnotherProcessRunsAKernel) {
  constexpr ProcessId kProcesses = 5;
  constexpr int64_t kLength = 400;
  std::mt19937 random(1);
  CaptureBuilder run;
  std::vector<std::vector<bool>> running(kProcesses, std::vector<bool>(kLength));
  for (ProcessId process = 0; process < kProcesses; ++process) {
    if (process > 0) run.add_process();
    run.capture.streams.back().device = 0;
    for (int64_t start = random() % 30, end = 0; start < kLength - 20; start = end + random() % 60) {
      run.launch("kernel", 0, start, end = start + random() % 20);
      std::fill(running[process].begin() + start, running[process].begin() + end, true);
    }
  }
  const Schedule schedule(run.capture);
  const GpuActivity gpu(schedule, 0);
  for (ProcessId process = 0; process < kProcesses; ++process) {
    for (int64_t time = 0; time < kLength; ++time) {
      const auto all =
          std::ranges::count_if(running, [&](const std::vector<bool>& one) { return one[time]; });
      ASSERT_EQ(gpu.held_by_recorded_process_ns(process, {us(time), us(time + 1)}),
                us(all > (running[process][time] ? 1 : 0) ? 1 : 0));
    }
  }
}

TEST(HostActivity, CountsOnceWhatHoldsUpBothAThreadAndItsProcess) {
  CaptureBuilder run;
  run.call("cudaLaunchKernel", 0, 100);
  const ThreadId first = run.thread, second = run.add_thread();
  run.call("cudaLaunchKernel", 0, 100);
  const auto add = [&](int64_t start, int64_t end, ThreadId thread, OverheadKind kind) {
    run.capture.overheads.push_back({us(start), us(end), run.process, thread, 0, kind});
  };
  add(0, 5, first, OverheadKind::kModuleLoad);
  add(10, 30, kNoId, OverheadKind::kQueueFull);
  add(20, 50, first, OverheadKind::kQueueFull);
  add(90, 120, first, OverheadKind::kQueueFull);
  const HostActivity host(run.capture);
  EXPECT_EQ(host.evidence(first, {0, us(100)})[Cause::kQueueFull], us(50));
  EXPECT_EQ(host.evidence(second, {0, us(100)})[Cause::kQueueFull], us(20));
  EXPECT_EQ(host.evidence(second, {0, us(100)})[Cause::kModuleLoad], us(5));
}

TEST(StepMarks, CutTheWorkOfAGpuThatFewOfThemUse) {
  for (const char* name : {"ProfilerStep#1", "Optimizer.step#SGD.step", "step"}) {
    CaptureBuilder run;
    for (int64_t time = 0; time < 100'000; time += 100) {
      if (time % 10'000 == 5000) {
        run.launch("forward", time + 10, time + 15, time + 20);
        run.launch("backward", time + 30, time + 35, time + 40);
      }
      run.range(name, time, time + 90);
    }
    const Report report = run.report();
    ASSERT_EQ(report.steady->steps.size(), 10) << name;
    EXPECT_TRUE(std::string_view(name).starts_with(report.steady->marked_by) &&
                !report.steady->marked_by.empty());
    EXPECT_EQ(report.steady->steps[4].kernels, 2) << name;
    EXPECT_EQ(report.steady->steps[4].time.start_ns, us(name[0] == 'O' ? 44'990 : 45'000)) << name;
  }
}

}  // namespace
}  // namespace gpudiag
