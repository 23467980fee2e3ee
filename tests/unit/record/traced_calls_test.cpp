#include "inject/traced_calls.h"

#include <gtest/gtest.h>

namespace gpudiag::inject {
namespace {

TEST(TracedCalls, AreThoseThatIssueWorkOrCanBlock) {
  for (const char* name :
       {"__cudaLaunchKernel_ptsz_v13000", "cuMemMap", "cuMemSetAccess", "cudaGraphExecUpdate_v10020",
        "cuGraphExecKernelNodeSetParams_v2", "cudaGraphUpload_v10000"})
    EXPECT_TRUE(is_traced_call(name)) << name;
  for (const char* name :
       {"cudaGetDevice_v3020", "cuEventQuery", "cuGraphicsMapResources", "cuMemGetInfo_v2", ""})
    EXPECT_FALSE(is_traced_call(name)) << name;
}

}  // namespace
}  // namespace gpudiag::inject
