#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace bitgauge::pooling {

/// Counts through nested loops from any starting position, without dividing at each step.
template <std::size_t Loops>
class Odometer {
 public:
  /// `lengths` has the outermost loop first.
  Odometer(const std::array<std::int64_t, Loops>& lengths, std::int64_t position) : lengths_(lengths) {
    for (std::size_t loop = Loops; loop-- > 0; position /= lengths[loop])
      index_[loop] = position % lengths[loop];
  }

  const std::array<std::int64_t, Loops>& index() const { return index_; }
  void advance() {
#pragma GCC unroll 8  // Which lets the indices live in registers.
    for (int loop = Loops - 1; loop >= 0; --loop) {
      if (++index_[loop] != lengths_[loop]) return;
      index_[loop] = 0;
    }
  }

 private:
  std::array<std::int64_t, Loops> lengths_;
  std::array<std::int64_t, Loops> index_{};
};

}  // namespace bitgauge::pooling
