// What the commands that write config space share: consent, signals and results.
#pragma once

#include "base/file.h"
#include "bringup/closing_checks.h"
#include "bringup/test_link.h"
#include "cli/command.h"
#include "cli/progress_bar.h"
#include "render/bringup.h"

namespace gpudiag {

class LinkWriter {
 public:
  explicit LinkWriter(std::string_view command) : command_(command) {}

  void declare(Arguments& arguments);
  bool has_device() const { return !device_.empty(); }

  // Says what `plan` will do to the link, asks for consent, and holds signals back from then on.
  Result<bringup::TestLink> open(const std::vector<std::string>& plan);
  // It says to stop once a signal has come.
  bringup::Progress progress_on(ProgressBar& bar) const;

  // `test` returns a Result of either command's results.
  Result<int> run_and_report(auto&& test) {
    GPUDIAG_TRY(std::optional<AtomicFile> junit, create_junit());
    const auto results = test();
    if (!results) {
      GPUDIAG_CHECK(write_junit(junit, {{"completed", linktest::Status::kFail, results.error().message}}, 0));
      GPUDIAG_CHECK(results);
    }
    GPUDIAG_CHECK(write_junit(junit, results->checks, results->duration_ns));
    GPUDIAG_CHECK(print_result(json_ ? render_bringup_json(*results)
                                     : render_bringup_text(*results, text_style_of(STDOUT_FILENO))));
    return bringup::all_passed(results->checks) ? kExitSuccess : kExitFinding;
  }

 private:
  Result<std::optional<AtomicFile>> create_junit() const;
  Result<> write_junit(std::optional<AtomicFile>& file, const std::vector<linktest::Check>& checks,
                       int64_t duration_ns) const;

  std::string_view command_;
  std::string device_;
  std::string junit_;
  bool yes_ = false;
  bool json_ = false;
};

}  // namespace gpudiag
