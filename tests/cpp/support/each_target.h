#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace bitgauge::test {

/// Runs `body` once for each Highway target that is compiled in and that this machine has.
template <class Body>
void for_each_target(const Body& body) {
  struct Restore {
    ~Restore() { hwy::SetSupportedTargetsForTest(0); }
  } restore;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
}

}  // namespace bitgauge::test
