#include "inject/long_window_plan.h"

#include <gtest/gtest.h>

#include <vector>

namespace gpudiag::inject {
namespace {

// When each long window opens, in seconds, for a program that launches this often.
std::vector<int64_t> openings(int64_t launches_per_s, int64_t run_s, int64_t& calls) {
  LongWindowPlan plan;
  std::vector<int64_t> times_s;
  for (int64_t now_ms = 0; now_ms < run_s * 1000; now_ms += 20) {
    plan.pass(20 * kMs, launches_per_s > 0);
    if (!plan.due()) continue;
    const int64_t held =
        std::min(plan.limits().calls, launches_per_s * plan.limits().length_ns / (1000 * kMs));
    times_s.push_back(now_ms / 1000);
    calls += held;
    plan.ended(held);
  }
  return times_s;
}

TEST(LongWindowPlan, NoRunPaysMoreThanAHundredth) {
  for (const int64_t run_s : {1, 2, 6, 15, 60, 3600}) {
    int64_t calls = 0;
    openings(100'000, run_s, calls);
    EXPECT_LE(calls * 6'000, run_s * 10 * kMs) << run_s;
  }
}

TEST(LongWindowPlan, TheFirstComesSoonAndThenTheyGrowRare) {
  int64_t calls = 0;
  const std::vector<int64_t> times_s = openings(1'000, 86'400, calls);
  EXPECT_LE(times_s.front(), 2);
  EXPECT_NEAR(times_s.back() - times_s.end()[-2], 300, 1);
}

TEST(LongWindowPlan, AnIdleProgramGetsNone) {
  int64_t calls = 0;
  EXPECT_TRUE(openings(0, 600, calls).empty());
}

}  // namespace
}  // namespace gpudiag::inject
