// Which tensors have their channels before their positions. A shape cannot tell, where there are as many.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "ir/model.h"

namespace bitgauge::ir {

/// As far as the operators show it: from what a convolution reads or gives and what a product gives, through
/// transposes and operators that keep the axes. It does not refer to the model afterwards.
class ChannelOrder {
 public:
  explicit ChannelOrder(const Model& model);

  /// [batch, channels, ...], as a convolution has it.
  bool is_first(const std::string& tensor) const;
  /// [batch, ..., channels], as a product gives.
  bool is_last(const std::string& tensor) const;

 private:
  std::unordered_map<std::string, std::int64_t> axes_;
};

}  // namespace bitgauge::ir
