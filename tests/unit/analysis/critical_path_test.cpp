#include <numeric>
#include <random>

#include "analysis/capture_builder.h"

namespace gpudiag {
namespace {

using KernelsOnPath = std::map<std::string, int64_t>;

KernelsOnPath kernels_on_path(const CaptureBuilder& run, const Filter& filter = {}) {
  KernelsOnPath times;
  for (const PathKernel& kernel : run.report(filter).critical_path.kernels)
    times[run.text(kernel.name)] = kernel.time_ns;
  return times;
}

// stream 7   [upload 10-400][a 402-600]
// stream 8                             [b 603-900]    after an event behind a
// stream 9     [beside 40-800]
CaptureBuilder chain_across_streams(bool with_event_record) {
  CaptureBuilder run;
  run.upload(0, 10, 400);
  run.launch("a", 10, 402, 600);
  if (with_event_record) run.record_event(1);
  run.add_stream();
  run.follow_event(1);
  run.launch("b", 20, 603, 900);
  run.add_stream();
  run.launch("beside", 33, 40, 800);
  return run;
}

TEST(CriticalPath, FollowsAnEventAcrossStreamsAndLeavesOutWorkBesideIt) {
  const CaptureBuilder run = chain_across_streams(true);
  const CriticalPath path = run.report().critical_path;
  EXPECT_EQ(kernels_on_path(run), (KernelsOnPath{{"a", us(198)}, {"b", us(297)}}));
  EXPECT_EQ(path.time_ns(PathPart::kCopying), us(390));
  EXPECT_EQ(path.span_ns, us(900));
  EXPECT_EQ(path.streams, 2);
  EXPECT_EQ(path.inferred_steps, 0);
}

TEST(CriticalPath, InfersAnUnrecordedEventFromTimingAndCountsThat) {
  const CaptureBuilder run = chain_across_streams(false);
  EXPECT_EQ(kernels_on_path(run), (KernelsOnPath{{"a", us(198)}, {"b", us(297)}}));
  EXPECT_EQ(run.report().critical_path.inferred_steps, 1);
}

TEST(CriticalPath, KernelFilterNarrowsItsKernelsButNotTheChain) {
  const CaptureBuilder run = chain_across_streams(true);
  EXPECT_EQ(kernels_on_path(run, {.kernel = "^a$"}), (KernelsOnPath{{"a", us(198)}}));
  EXPECT_EQ(run.report({.kernel = "^a$"}).critical_path.parts_ns, run.report().critical_path.parts_ns);
}

TEST(CriticalPath, TheProfilersPausesAreItsOwn) {
  CaptureBuilder run;
  run.launch("a", 0, 10, 20);
  run.launch("b", 1'000, 341'010, 341'020);
  run.capture.calls.back().end_ns = us(341'005);
  run.launch("c", 400'000, 400'010, 400'020);
  for (const Interval pause : {Interval{us(1'002), us(341'002)}, {us(350'000), us(380'000)}})
    run.capture.overheads.push_back({.start_ns = pause.start_ns,
                                     .end_ns = pause.end_ns,
                                     .process = run.process,
                                     .thread = run.thread,
                                     .kind = OverheadKind::kProfiler});
  const Report report = run.report();
  EXPECT_EQ(report.critical_path.time_ns(PathPart::kProfiler), us(370'000));
  EXPECT_LT(report.critical_path.time_ns(PathPart::kHostCode), us(30'100));
  EXPECT_NEAR(report.launches.totals.causes_ns[Cause::kProfiler], us(340'000), us(10));
  EXPECT_EQ(report.launches.totals.causes_ns[Cause::kHostApi], 0);
}

TEST(CriticalPath, PollingIsAWaitUnlessTheThreadLaunchesMeanwhile) {
  for (const bool launches : {false, true}) {
    CaptureBuilder run;
    run.launch("long", 0, 10, 1'000);
    run.call("cuEventQuery loop", 20, 1'002);
    run.add_stream();
    if (launches) run.launch("beside", 500, 510, 520);
    run.launch("next", 1'100, 1'110, 1'200);
    EXPECT_EQ(kernels_on_path(run).contains("long"), !launches);
  }
}

TEST(CriticalPath, EndsWithTheSelectedStreamOrTime) {
  const CaptureBuilder run = chain_across_streams(true);
  EXPECT_EQ(kernels_on_path(run, {.stream = 9}), (KernelsOnPath{{"beside", us(760)}}));
  EXPECT_EQ(kernels_on_path(run, {.stream = 7, .to_ns = us(500)}), (KernelsOnPath{{"a", us(98)}}));
}

TEST(CriticalPath, PassesThroughTheHostWhereItWaitedForAResult) {
  CaptureBuilder run;
  run.launch("first", 0, 7, 500);
  run.wait_for_stream(10, 504);
  run.launch("second", 804, 811, 1000);
  const CriticalPath path = run.report().critical_path;
  EXPECT_EQ(path.time_ns(PathPart::kComputing), us(493 + 189));
  EXPECT_EQ(path.time_ns(PathPart::kHostCode), us(300));
  EXPECT_EQ(path.time_ns(PathPart::kLaunching), us(7 + 4 + 7));
}

TEST(CriticalPath, LeavesOutAKernelThatNothingWaitedFor) {
  CaptureBuilder run;
  run.launch("first", 0, 7, 500);
  run.wait_for_stream(600, 602);
  run.launch("second", 804, 811, 1000);
  EXPECT_EQ(kernels_on_path(run), (KernelsOnPath{{"second", us(189)}}));
  EXPECT_EQ(run.report().critical_path.time_ns(PathPart::kHostCode), us(804));
}

TEST(CriticalPath, DoesNotCallALongLaunchThatItPassesTheHostsCode) {
  CaptureBuilder run;
  run.launch("first", 0, 7, 100);
  run.capture.calls.back().end_ns = us(340'000);
  run.launch("second", 340'100, 340'107, 340'200);
  EXPECT_EQ(run.report().critical_path.time_ns(PathPart::kHostCode), us(100));
}

TEST(CriticalPath, FollowsTheAwaitedStreamAndNotACopyThatEndedJustThen) {
  CaptureBuilder run;
  run.add_stream();
  run.upload(0, 7, 502);
  run.stream = 0;
  run.launch("first", 5, 12, 500);
  run.wait_for_stream(10, 504);
  run.launch("second", 510, 517, 600);
  EXPECT_EQ(kernels_on_path(run).at("first"), us(488));
  EXPECT_EQ(run.report().critical_path.time_ns(PathPart::kCopying), 0);
}

TEST(CriticalPath, FollowsAWaitForAnEventToWhereItWasRecorded) {
  CaptureBuilder run;
  run.launch("awaited", 0, 7, 500);
  run.record_event(1);
  run.add_stream();
  run.launch("beside", 5, 12, 502);
  run.capture.syncs.push_back(
      {us(10), us(504), 0, run.call("cudaEventSynchronize", 10, 504), SyncKind::kEvent, kNoId, 1});
  run.launch("next", 510, 517, 600);
  EXPECT_EQ(kernels_on_path(run), (KernelsOnPath{{"awaited", us(493)}, {"next", us(83)}}));
}

TEST(CriticalPath, TakesABlockingCopyAsAWait) {
  CaptureBuilder run;
  run.launch("first", 0, 7, 500);
  run.upload(10, 505, 700).source = MemoryKind::kPageable;
  run.capture.calls.back().end_ns = us(704);
  run.launch("second", 710, 717, 800);
  EXPECT_EQ(kernels_on_path(run).at("first"), us(493));
  EXPECT_EQ(run.report().critical_path.time_ns(PathPart::kCopying), us(195));
}

TEST(CriticalPath, FollowsWorkThatIsHandedToAnotherThread) {
  CaptureBuilder run;
  run.launch("forward", 0, 7, 500);
  run.wait_for_stream(10, 504);
  run.add_thread();
  run.launch("backward", 520, 527, 900);
  EXPECT_EQ(kernels_on_path(run).at("forward"), us(493));
}

TEST(CriticalPath, CallsTheTimeBeforeWorkWithoutACallUnknown) {
  CaptureBuilder run;
  run.launch("first", 0, 7, 100);
  run.launch("orphan", 10, 600, 700).correlation = 0;
  EXPECT_EQ(run.report().critical_path.time_ns(PathPart::kUnknown), us(500));
}

TEST(CriticalPath, IsUnknownInASampledRecording) {
  CaptureBuilder run = chain_across_streams(true);
  run.capture.windows.push_back({0, us(1000)});
  EXPECT_EQ(run.report().critical_path.span_ns, 0);
}

TEST(CriticalPath, SumsToTheWallTimeForAnyCaptureAndSelection) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  for (int round = 0; round < 200; ++round) {
    CaptureBuilder run;
    run.add_stream();
    run.add_thread();
    for (int64_t now = 0; now < 1000; now += below(40)) {
      run.stream = below(2);
      run.thread = below(2);
      const int64_t start = now + below(60) - 5;
      const int64_t kind = below(8);
      if (kind < 3) run.launch("k", now, start, start + below(50));
      if (kind == 3) run.upload(now, start, start + below(50));
      if (kind == 4) run.wait_for_stream(now, now + below(80));
      if (kind == 5) run.record_event(1);
      if (kind == 6) run.follow_event(1);
      if (kind == 7) run.range("r", now, now + below(100));
    }
    for (const Filter& filter :
         {Filter{}, Filter{.range = "r"}, Filter{.from_ns = us(300), .to_ns = us(700)}}) {
      const Report report = run.report(filter);
      const auto& parts = report.critical_path.parts_ns;
      ASSERT_GE(std::ranges::min(parts), 0);
      ASSERT_EQ(std::accumulate(parts.begin(), parts.end(), int64_t{0}),
                report.busiest() != nullptr ? report.busiest()->wall.span_ns : 0);
    }
  }
}

}  // namespace
}  // namespace gpudiag
