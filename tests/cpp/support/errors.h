#pragma once

#include <gmock/gmock.h>

#include "bitgauge/error.h"

namespace bitgauge::test {

/// For EXPECT_THAT on a lambda: it throws `Exception`, with every one of `parts` in the message.
template <class Exception = Error, class... Parts>
auto throws(const Parts&... parts) {
  return testing::ThrowsMessage<Exception>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace bitgauge::test
