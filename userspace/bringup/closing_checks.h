// The checks that end every test which writes config space.
#pragma once

#include <algorithm>

#include "base/result.h"
#include "linktest/results.h"

namespace gpudiag::bringup {

// `completed` is false for a test that was interrupted. One that could decide nothing has not passed.
inline void add_closing_checks(const Result<bool>& completed, const Result<>& restored,
                               std::vector<linktest::Check>& checks) {
  using linktest::Status;
  const bool decided =
      std::ranges::any_of(checks, [](const auto& check) { return check.status != Status::kUnknown; });
  if (!completed) {
    checks.push_back({"completed", Status::kFail, completed.error().message, completed.error().hint});
  } else if (!*completed || !decided) {
    checks.push_back(
        {"completed", Status::kFail, *completed ? "nothing could be decided" : "the test was interrupted"});
  } else {
    checks.push_back({"completed", Status::kPass, "the test ran to its end"});
  }
  checks.push_back(
      restored ? linktest::Check{"restored", Status::kPass, "the link's settings and drivers are as before"}
               : linktest::Check{"restored", Status::kFail, restored.error().message, restored.error().hint});
}

inline bool all_passed(const std::vector<linktest::Check>& checks) {
  return std::ranges::count(checks, linktest::Status::kFail, &linktest::Check::status) == 0;
}

}  // namespace gpudiag::bringup
