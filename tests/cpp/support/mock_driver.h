// What a test sees of mock_driver.cpp, a libcuda.so.1 with two devices that runs nothing and remembers its
// calls.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace bitgauge::test {

struct MockDriver {
  struct Launch {
    std::string kernel;
    int device;
    void* stream;
    std::int64_t threads;
    /// The start of the first parameter.
    std::array<std::uint64_t, 3> words;
  };

  std::vector<Launch> launches;
  int modules = 0;
  /// The devices that have been made current, and not yet given up.
  std::vector<int> current;
  /// The name of a function that is to fail.
  std::string failing;
};

}  // namespace bitgauge::test

extern "C" [[gnu::visibility("default")]] bitgauge::test::MockDriver* mock_driver();
