// The one collective that merging observers needs. The host provides it, so no transport is linked here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace bitgauge::observe {

enum class Reduction : std::uint8_t { max, sum };

/// Replaces each number with its reduction over all ranks. Every back end has both reductions for float64,
/// which holds any extreme, and any count up to 2^53, exactly.
using AllReduce = std::function<void(std::span<double>, Reduction)>;

/// Numbers that travel together: `put` them, `reduce` them, and `take` them back in the same order.
class Message {
 public:
  template <class... Numbers>
  void put(Numbers... numbers) {
    (numbers_.push_back(static_cast<double>(numbers)), ...);
  }

  /// Every rank must have put as many numbers. With none, nothing is sent.
  void reduce(const AllReduce& all_reduce, Reduction reduction) {
    if (!numbers_.empty()) all_reduce(numbers_, reduction);
  }

  template <class Number = double>
  Number take() {
    return static_cast<Number>(numbers_.at(taken_++));
  }

 private:
  std::vector<double> numbers_;
  std::size_t taken_ = 0;
};

}  // namespace bitgauge::observe
