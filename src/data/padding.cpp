#include "data/padding.h"

#include <algorithm>

#include "core/dispatch.h"

namespace bitgauge::data {

Padding::Padding(const std::optional<Mask>& mask, std::span<const std::string> names,
                 std::span<const Tensor> inputs) {
  if (!mask) return;
  const std::size_t index = std::ranges::find(names, mask->input) - names.begin();
  if (index >= std::min(names.size(), inputs.size())) return;
  const TensorView marks = inputs[index].view();
  if (marks.rank() != 2) return;
  std::vector<std::uint8_t> real(marks.size());
  dispatch_any(marks.dtype, [&]<class T>(std::type_identity<T>) {
    std::transform(marks.as<T>(), marks.as<T>() + real.size(), real.begin(), [&](T stored) {
      const auto value = static_cast<float>(stored);
      return value != 0 && value != 1 ? 2 : int{(value == 1) != mask->ones_are_padding};
    });
  });
  if (std::ranges::count(real, 2) > 0 || std::ranges::count(real, 0) == 0 || std::ranges::count(real, 1) == 0)
    return;
  batch_ = marks.shape[0];
  tokens_ = marks.shape[1];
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
