#include "passes/evaluate_constant.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>

#include "core/strided_loop.h"

namespace bitgauge::passes {
namespace {

using ir::Constant;
using ir::Node;
using Integers = std::vector<std::int64_t>;
using Result = std::optional<Constant>;

const Constant& operand(const Node& node, int index) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the caller has checked.
  return node.input(index)->constant.value();
}

Integers integers_or(const Node& node, int index, Integers otherwise) {
  return node.input(index) != nullptr ? operand(node, index).integers() : std::move(otherwise);
}

std::int64_t width_of(const Constant& constant) {
  return static_cast<std::int64_t>(size_of(ir::dtype_of(constant.type).value_or(DType::uint8)));
}

/// Makes them count from the front. False if one is out of bounds or there twice.
bool settle_axes(Integers& axes, int rank) {
  std::vector<bool> seen(rank);
  for (std::int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) return false;
    if (axis < 0) axis += rank;
    if (seen[axis]) return false;
    seen[axis] = true;
  }
  return true;
}

/// The elements that `strides` pick, from element `first` on.
Constant pick(const Constant& from, const Dims& shape, const Dims& strides, std::int64_t first = 0) {
  const std::int64_t width = width_of(from);
  std::string bytes(element_count(shape) * width, 0);
  const StridedLoop loop(shape, std::array{contiguous_strides(shape), strides});
  from.blob->read([&](std::string_view source) {
    loop.for_each_run(0, loop.size(), [&](auto offsets, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) {
        char* const to = &bytes[(offsets[0] + i) * width];
        const char* const element = &source[(first + offsets[1] + i * loop.run_stride(1)) * width];
        // A constant size makes the usual case a plain move.
        width == sizeof(float) ? std::memcpy(to, element, sizeof(float)) : std::memcpy(to, element, width);
      }
    });
  });
  return {from.type, shape, std::make_shared<const ir::Blob>(std::move(bytes))};
}

Constant with_shape(Constant constant, const Dims& shape) {
  constant.shape = shape;
  return constant;
}

Result cast(const Node& node) {
  const Constant& input = operand(node, 0);
  const std::optional<DType> from = ir::dtype_of(input.type);
  if (node.integer("to", 0) == input.type) return input;
  if (node.integer("to", 0) != ir::onnx_type_of(DType::float32) ||
      (from != DType::float16 && from != DType::float64))
    return std::nullopt;
  return Constant::of(input.floats());
}

Result transpose(const Node& node) {
  const Constant& input = operand(node, 0);
  Integers axes(input.shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (const auto* given = node.find<Integers>("perm")) {
    if (!std::ranges::is_permutation(*given, axes)) return std::nullopt;
    axes = *given;
  }
  Dims shape;
  Dims strides;
  for (const std::int64_t axis : axes) {
    shape.push_back(input.shape[axis]);
    strides.push_back(contiguous_strides(input.shape)[axis]);
  }
  return pick(input, shape, strides);
}

Result reshape(const Node& node) {
  const Constant& input = operand(node, 0);
  Integers lengths = integers_or(node, 1, {0});
  std::int64_t rest = element_count(input.shape);
  for (const std::int64_t length : lengths) {
    if (length == -1) continue;
    if (length < 1 || rest % length != 0) return std::nullopt;
    rest /= length;
  }
  const auto open = std::ranges::count(lengths, -1);
  if (open > 1 || (open == 0 && rest != 1) || lengths.size() > Dims::max_rank) return std::nullopt;
  std::ranges::replace(lengths, -1, rest);
  return with_shape(input, Dims(lengths));
}

Result unsqueeze(const Node& node) {
  const Constant& input = operand(node, 0);
  Integers axes = integers_or(node, 1, {});
  const std::size_t rank = input.shape.size() + axes.size();
  if (rank > Dims::max_rank || !settle_axes(axes, static_cast<int>(rank))) return std::nullopt;
  Dims shape;
  for (int axis = 0, from = 0; axis < static_cast<int>(rank); ++axis)
    shape.push_back(std::ranges::count(axes, axis) > 0 ? 1 : input.shape[from++]);
  return with_shape(input, shape);
}

Result squeeze(const Node& node) {
  const Constant& input = operand(node, 0);
  Integers axes = integers_or(node, 1, {});
  if (!settle_axes(axes, input.shape.size())) return std::nullopt;
  Dims shape;
  for (int axis = 0; axis < input.shape.size(); ++axis) {
    const bool goes = axes.empty() ? input.shape[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (goes && input.shape[axis] != 1) return std::nullopt;
    if (!goes) shape.push_back(input.shape[axis]);
  }
  return with_shape(input, shape);
}

Result slice(const Node& node) {
  const Constant& input = operand(node, 0);
  const Integers starts = integers_or(node, 1, {});
  const Integers ends = integers_or(node, 2, {});
  Integers axes(starts.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes = integers_or(node, 3, axes);
  const Integers steps = integers_or(node, 4, Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size() ||
      !settle_axes(axes, input.shape.size()))
    return std::nullopt;

  Dims shape = input.shape;
  Dims strides = contiguous_strides(shape);
  std::int64_t first = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t length = input.shape[axes[i]];
    const auto place = [&](std::int64_t at) {
      return std::clamp<std::int64_t>(at < 0 ? at + length : at, 0, length);
    };
    const std::int64_t reach = place(ends[i]) - place(starts[i]);
    if (steps[i] < 1 || steps[i] > length || reach < 1) return std::nullopt;
    first += place(starts[i]) * strides[axes[i]];
    shape[axes[i]] = (reach + steps[i] - 1) / steps[i];
    strides[axes[i]] *= steps[i];
  }
  return pick(input, shape, strides, first);
}

Result concat(const Node& node) {
  const Constant& first = operand(node, 0);
  Integers axes{node.integer("axis", 0)};
  if (std::ranges::count(node.inputs, nullptr) > 0 || !settle_axes(axes, first.shape.size()))
    return std::nullopt;
  const auto axis = static_cast<int>(axes[0]);
  Dims shape = first.shape;
  shape[axis] = 0;
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    Dims other = operand(node, index).shape;
    if (operand(node, index).type != first.type || other.size() != shape.size()) return std::nullopt;
    other[axis] = shape[axis] += other[axis];
    if (other != shape) return std::nullopt;
  }
  const std::int64_t rows =
      std::accumulate(shape.begin(), shape.begin() + axis, std::int64_t{1}, std::multiplies());
  std::string bytes;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      operand(node, index).blob->read([&](std::string_view part) {
        bytes += part.substr(row * (part.size() / rows), part.size() / rows);
      });
    }
  }
  return Constant{first.type, shape, std::make_shared<const ir::Blob>(std::move(bytes))};
}

/// `constant` spread to `shape`, if it broadcasts to that.
std::optional<Floats> spread(const Constant& constant, const Dims& shape) {
  const int lacking = shape.size() - constant.shape.size();
  if (lacking < 0) return std::nullopt;
  Dims strides;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t length = axis < lacking ? 1 : constant.shape[axis - lacking];
    if (length != 1 && length != shape[axis]) return std::nullopt;
    strides.push_back(length == 1 ? 0 : contiguous_strides(constant.shape)[axis - lacking]);
  }
  return pick(constant, shape, strides).floats();
}

/// Only where the result has the shape of an operand.
template <class Operation>
Result arithmetic(const Node& node) {
  if (node.float32(0) == nullptr || node.float32(1) == nullptr) return std::nullopt;
  for (const int widest : {0, 1}) {
    std::optional<Floats> left = spread(operand(node, 0), operand(node, widest).shape);
    const std::optional<Floats> right = spread(operand(node, 1), operand(node, widest).shape);
    if (!left || !right) continue;
    std::ranges::transform(left->values, right->values, left->values.begin(), Operation());
    return Constant::of(*left);
  }
  return std::nullopt;
}

const std::map<std::string_view, Result (*)(const Node&)> operators{
    {"Add", arithmetic<std::plus<>>},
    {"Cast", cast},
    {"Concat", concat},
    {"Div", arithmetic<std::divides<>>},
    {"Mul", arithmetic<std::multiplies<>>},
    {"Reshape", reshape},
    {"Slice", slice},
    {"Squeeze", squeeze},
    {"Sub", arithmetic<std::minus<>>},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
};

}  // namespace

std::optional<Constant> evaluate_constant(const Node& node) {
  const auto found = operators.find(node.op_type);
  if (!node.domain.empty() || found == operators.end() || node.input(0) == nullptr ||
      element_count(operand(node, 0).shape) == 0)
    return std::nullopt;
  return found->second(node);
}

}  // namespace bitgauge::passes
