#include "analysis/capture_builder.h"

namespace gpudiag {
namespace {

// One window of 1 ms in a run of 100 ms, with 10 kernels in it.
CaptureBuilder sample() {
  CaptureBuilder run;
  for (int i = 0; i < 10; ++i) run.launch("step", 50 * i, 50 * i + 8, 50 * i + 28);
  run.capture.windows.push_back({0, us(1000)});
  run.capture.info.end_ns = us(100'000);
  return run;
}

int64_t estimated_kernels(CaptureBuilder& run) {
  const Report report = run.report();
  return report.sampling.value_or(Sampling()).estimate(report.launches.totals.kernels);
}

TEST(Sampling, ScalesByTheLaunchesThatWereCounted) {
  CaptureBuilder run = sample();
  run.capture.launch_counts = {{0, us(2000), 0, 30}, {us(2000), us(100'000), 0, 47}};
  EXPECT_EQ(estimated_kernels(run), 77);
}

TEST(Sampling, ScalesByTimeWhereLaunchesWereNotCounted) {
  CaptureBuilder run = sample();
  EXPECT_EQ(estimated_kernels(run), 1000);
}

TEST(Sampling, EstimatesNoFewerThanItHolds) {
  CaptureBuilder run = sample();
  run.capture.launch_counts = {{0, us(2000), 0, 3}};
  EXPECT_EQ(estimated_kernels(run), 10);
}

// Of 40 windows, one caught the launch of a 10 ms kernel, and the others no call.
CaptureBuilder mostly_empty_windows() {
  CaptureBuilder run;
  run.launch("long", 0, 5, 10'005);
  for (int64_t i = 0; i < 40; ++i) run.capture.windows.push_back({us(20'000 * i), us(20'000 * i + 1000)});
  return run;
}

TEST(Sampling, PutsEmptyWindowsDownToTheHost) {
  const Report report = mostly_empty_windows().report();
  EXPECT_EQ(report.devices[0].wall.elsewhere_ns, us(30'000));
  EXPECT_TRUE(report.notes.empty());
}

TEST(Sampling, DoesNotBlameAHostThatWaitsForTheGpu) {
  CaptureBuilder run = mostly_empty_windows();
  for (size_t i = 1; i < 39; ++i) run.capture.windows[i].waiting = true;
  const Report report = run.report();
  EXPECT_NEAR(report.devices[0].wall.elsewhere_ns, report.devices[0].wall.span_ns * 2.0 / 40, 10);
  EXPECT_EQ(finding_of(report, "host.late-work"), nullptr);
}

TEST(Sampling, SaysWhenThereAreFewWindows) {
  const Report report = sample().report();
  ASSERT_EQ(report.notes.size(), 1);
  EXPECT_EQ(report.notes[0].text, "With only 1 window, the shares of wall time are rough.");
}

}  // namespace
}  // namespace gpudiag
