// Which positions of a batch of text are padding.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/tensor.h"

namespace bitgauge::data {

/// The values of a tensor from `begin` up to `end`.
struct Stretch {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// An input of zeros and ones, [batch, tokens], that marks the padding.
struct Mask {
  std::string input;
  bool ones_are_padding = false;
};

class Padding {
 public:
  /// No position is padding.
  Padding() = default;
  /// Neither is any if there is no mask, or if this batch has other values there than zeros and ones.
  Padding(const std::optional<Mask>& mask, std::span<const std::string> names,
          std::span<const Tensor> inputs);

  /// The stretches of a tensor's values that are not padding: at least one, in order. Only a tensor of
  /// [batch, tokens, ...] or [batch * tokens, features] has any padding. One of [batch, channels, ...] can
  /// have the same shape, so the caller must say which it is.
  std::vector<Stretch> real_values(const Dims& shape, bool channels_first) const;

 private:
  std::int64_t batch_ = 0;
  std::int64_t tokens_ = 0;
  std::vector<std::uint8_t> real_;
};

}  // namespace bitgauge::data
