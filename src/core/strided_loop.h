#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge {

/// Whether the values lie row by row without gaps.
bool is_contiguous(const TensorView& tensor);

/// Walks tensors of one shape together, in the memory order of the first, as runs of constant stride.
/// Axes that are adjacent in every operand are joined, so a dense tensor in any layout is a single run.
class StridedLoop {
 public:
  static constexpr int max_operands = 64;

  /// `strides` holds one entry for each operand. Broadcasting is a stride of 0.
  StridedLoop(const Dims& shape, std::span<const Dims> strides);
  explicit StridedLoop(const TensorView& tensor) : StridedLoop(tensor.shape, {&tensor.strides, 1}) {}

  std::int64_t size() const { return size_; }
  /// The length of a whole run.
  std::int64_t run_length() const { return shape_[0]; }
  /// An operand's step inside a run, in elements.
  std::int64_t run_stride(int operand) const { return strides_[operand][0]; }
  /// The axes that are left after joining, innermost first, and an operand's strides along them.
  const Dims& lengths() const { return shape_; }
  const Dims& strides(int operand) const { return strides_[operand]; }

  /// Calls `body(offsets, count)` for each run among positions [begin, end) of the walk. `offsets[k]` is
  /// where the run starts in operand k, in elements.
  template <class Body>
  void for_each_run(std::int64_t begin, std::int64_t end, const Body& body) const {
    if (begin >= end) return;
    const std::size_t operands = strides_.size();
    std::array<std::int64_t, max_operands> offsets;
    std::fill_n(offsets.begin(), operands, 0);
    Dims index = shape_;
    const auto move = [&](int axis, std::int64_t steps) {
      for (std::size_t k = 0; k < operands; ++k) offsets[k] += steps * strides_[k][axis];
    };
    std::int64_t rest = begin;
    for (int axis = 0; axis < shape_.size(); rest /= shape_[axis++])
      move(axis, index[axis] = rest % shape_[axis]);

    while (true) {
      const std::int64_t count = std::min(shape_[0] - index[0], end - begin);
      body(std::span<const std::int64_t>(offsets.data(), operands), count);
      begin += count;
      if (begin == end) return;
      int axis = 0;
      do {
        move(axis, -index[axis]);
        index[axis++] = 0;
      } while (index[axis] + 1 == shape_[axis]);
      ++index[axis];
      move(axis, 1);
    }
  }

 private:
  std::int64_t size_;
  Dims shape_;  // Innermost axis first, and never empty.
  std::vector<Dims> strides_;
};

}  // namespace bitgauge
