#include "data/padding.h"

#include <algorithm>

#include "core/dispatch.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

/// A `padding_mask` is not one: libraries disagree on whether its ones are the padding.
bool names_a_mask(const std::string& input) {
  const std::string name = letters_of(input);
  return name == "mask" || name.ends_with("attentionmask") || name.ends_with("attnmask") ||
         name.ends_with("inputmask");
}

}  // namespace

Padding::Padding(std::span<const std::string> names, std::span<const Tensor> inputs) {
  // With two, as in a model with an encoder and a decoder, a shape would not tell whose a tensor is.
  if (names.size() != inputs.size() || std::ranges::count_if(names, names_a_mask) != 1) return;
  const TensorView mask = inputs[std::ranges::find_if(names, names_a_mask) - names.begin()].view();
  if (mask.rank() != 2) return;
  std::vector<std::uint8_t> real(mask.size());
  dispatch_any(mask.dtype, [&]<class T>(std::type_identity<T>) {
    std::transform(mask.as<T>(), mask.as<T>() + real.size(), real.begin(), [](T stored) {
      const auto value = static_cast<float>(stored);
      return value == 0 ? 0 : value == 1 ? 1 : 2;
    });
  });
  if (std::ranges::count(real, 2) > 0 || std::ranges::count(real, 0) == 0 || std::ranges::count(real, 1) == 0)
    return;
  batch_ = mask.shape[0];
  tokens_ = mask.shape[1];
  real_ = std::move(real);
}

std::span<const std::uint8_t> Padding::real_positions(const Dims& shape) const {
  const bool by_token = shape.size() == 2 ? shape[0] == batch_ * tokens_
                                          : shape.size() > 2 && shape[0] == batch_ && shape[1] == tokens_;
  return by_token ? real_ : std::span<const std::uint8_t>();
}

}  // namespace bitgauge::data
