#pragma once

#include <gtest/gtest.h>

#include "bitgauge/elementwise.h"

namespace bitgauge::elementwise {

/// The fixture of tests that run a kernel.
class NeedsLlvm : public testing::Test {
  void SetUp() override {
    if (!cpu_compiler_available()) GTEST_SKIP() << "this build has no LLVM";
  }
};

/// The function that `body(x, y)` builds.
template <class Body>
Function function_of(const Body& body) {
  Builder builder("f", {"x", "y"});
  return builder.finish({body(builder.argument(0), builder.argument(1))});
}

}  // namespace bitgauge::elementwise
