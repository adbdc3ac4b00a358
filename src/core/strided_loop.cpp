#include "core/strided_loop.h"

#include <cstdlib>
#include <limits>

#include "core/fail.h"

namespace bitgauge {

bool is_contiguous(const TensorView& tensor) {
  const Dims dense = contiguous_strides(tensor.shape);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != dense[axis]) return false;
  }
  return true;
}

StridedLoop::StridedLoop(const Dims& shape, std::span<const Dims> strides)
    : size_(element_count(shape)), strides_(strides.size()) {
  if (strides.empty() || strides.size() > max_operands) {
    fail<ValueError>("an operation takes 1 to {} tensors, but got {}", max_operands, strides.size());
  }
  for (const Dims& each : strides) {
    if (each.size() != shape.size()) {
      fail<ValueError>("strides {} do not fit shape {}", to_string(each), to_string(shape));
    }
  }

  // Sort the axes longer than 1 by the first operand's stride. Those along which it is broadcast go
  // outermost.
  const auto weight = [&](int axis) {
    return strides[0][axis] == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(strides[0][axis]);
  };
  std::array<int, Dims::max_rank> order{};
  int count = 0;
  for (int axis = shape.size() - 1; axis >= 0 && size_ > 0; --axis) {
    if (shape[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && weight(order[place - 1]) > weight(axis); --place) order[place] = order[place - 1];
    order[place] = axis;
  }

  for (const int axis : std::span(order).first(count)) {
    const int last = shape_.size() - 1;
    bool adjacent = last >= 0;
    for (std::size_t k = 0; adjacent && k < strides.size(); ++k) {
      adjacent = strides[k][axis] == strides_[k][last] * shape_[last];
    }
    if (adjacent) {
      shape_[last] *= shape[axis];
      continue;
    }
    shape_.push_back(shape[axis]);
    for (std::size_t k = 0; k < strides.size(); ++k) strides_[k].push_back(strides[k][axis]);
  }
  if (shape_.empty()) {
    shape_.push_back(size_);
    for (Dims& each : strides_) each.push_back(1);
  }
}

}  // namespace bitgauge
