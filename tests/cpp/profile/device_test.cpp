#include <gmock/gmock.h>

#include "report/report.h"

namespace bitgauge::report {
namespace {

using testing::HasSubstr;

TEST(Profile, SaysThatTheCudaProviderComputesInFloat) {
  const ProfileSummary on_gpu{.device = {Device::Kind::cuda}};
  EXPECT_THAT(to_text(on_gpu), HasSubstr("in float"));
  EXPECT_THAT(to_json(on_gpu), HasSubstr(R"("has_integer_kernels": false)"));
  EXPECT_THAT(to_text(ProfileSummary{}), Not(HasSubstr("in float")));
}

}  // namespace
}  // namespace bitgauge::report
