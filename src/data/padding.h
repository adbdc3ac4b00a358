// Which positions of a batch of text are padding.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge::data {

class Padding {
 public:
  /// No position is padding.
  Padding() = default;
  /// From a batch's attention mask: the one input of zeros and ones, [batch, tokens], that is named as such.
  Padding(std::span<const std::string> names, std::span<const Tensor> inputs);

  /// For a tensor of shape [batch, tokens, ...] or [batch * tokens, features], whether each position is real.
  /// The tensor has equally many values for each. Empty for other shapes, and if nothing is padded.
  std::span<const std::uint8_t> real_positions(const Dims& shape) const;

 private:
  std::int64_t batch_ = 0;
  std::int64_t tokens_ = 0;
  std::vector<std::uint8_t> real_;
};

}  // namespace bitgauge::data
