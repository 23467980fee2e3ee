#include "render/junit.h"
#include "render/linktest.h"

namespace gpudiag {

std::string render_linktest_junit(const linktest::Results& results) {
  std::string suites;
  for (const linktest::GpuResult& gpu : results.gpus)
    suites += junit_suite(gpu.address.str(), gpu.address.str() + " " + gpu.name, gpu.checks);
  return junit_document("linktest", suites, results.duration_ns);
}

std::string render_linktest_junit(const Error& error) {
  return junit_document(
      "linktest",
      junit_suite("driver", "driver", {{"completed", linktest::Status::kFail, error.message, error.hint}}),
      0);
}

}  // namespace gpudiag
