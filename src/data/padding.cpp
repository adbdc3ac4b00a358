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

std::vector<Stretch> Padding::real_values(const Dims& shape, bool channels_first) const {
  const bool fits = shape.size() == 2 ? shape[0] == batch_ * tokens_
                                      : shape.size() > 2 && shape[0] == batch_ && shape[1] == tokens_;
  const std::int64_t size = element_count(shape);
  if (real_.empty() || !fits || channels_first) return {{0, size}};
  const std::int64_t each = size / std::ssize(real_);
  std::vector<Stretch> stretches;
  for (std::int64_t position = 0; position < std::ssize(real_); ++position) {
    if (real_[position] == 0) continue;
    if (position == 0 || real_[position - 1] == 0) stretches.push_back({.begin = position * each});
    stretches.back().end = (position + 1) * each;
  }
  return stretches;
}

}  // namespace bitgauge::data
