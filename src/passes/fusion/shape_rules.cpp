#include <algorithm>
#include <numeric>

#include "ir/operators.h"
#include "passes/fusion/shapes.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;
using Integers = std::vector<std::int64_t>;
using Result = std::optional<Lengths>;

/// A node, and the shape of its first input.
struct Call {
  Shapes& shapes;
  const Node& node;
  Value& output;
  const Lengths& input;

  const Lengths* shape(int index) const { return shapes.of(node.input(index)); }
  const Lengths* content(int index) const { return shapes.content(node.input(index)); }
  /// An input of numbers that may be left out.
  std::optional<Integers> numbers_or(int index, Integers otherwise) const {
    return node.input(index) != nullptr ? shapes.numbers(node.input(index)) : std::move(otherwise);
  }
  int axis(std::int64_t otherwise) const {
    return settle_axis(node.integer("axis", otherwise), input.size());
  }
};

Length open_length() { return Length::symbol(unexplained); }

Length product(Lengths::const_iterator first, Lengths::const_iterator last) {
  return std::accumulate(first, last, Length(1), [](const Length& left, const Length& right) {
    return left.is_short() ? left * right : open_length();
  });
}

Lengths broadcast(Lengths left, Lengths right) {
  if (left.size() < right.size()) std::swap(left, right);
  for (std::size_t axis = left.size() - right.size(); const Length& other : right) {
    Length& length = left[axis++];
    if (other == 1 || other == length) continue;
    // Of two different symbols either may be 1.
    if (length == 1 || other.number()) {
      length = other;
    } else if (!length.number()) {
      length = open_length();
    }
  }
  return left;
}

/// Which of `rank` axes are listed. Empty if one is out of bounds.
std::vector<bool> marks_of(const Integers& axes, std::size_t rank) {
  std::vector<bool> marks(rank);
  for (const std::int64_t listed : axes) {
    const int axis = settle_axis(listed, rank);
    if (axis < 0 || marks[axis]) return {};
    marks[axis] = true;
  }
  return marks;
}

Result elementwise(const Call& call) {
  Lengths shape = call.input;
  for (int index = 1; index < std::ssize(call.node.inputs); ++index) {
    if (call.shape(index) == nullptr) return std::nullopt;
    shape = broadcast(shape, *call.shape(index));
  }
  return shape;
}

Result shape_of_shape(const Call& call) {
  const std::optional<Length> start = place_on_axis(call.node.integer("start", 0), std::ssize(call.input));
  const std::optional<Length> end =
      place_on_axis(call.node.integer("end", std::ssize(call.input)), std::ssize(call.input));
  return start && end ? Result({*end - *start}) : std::nullopt;
}

Result gather(const Call& call) {
  const int axis = call.axis(0);
  const Lengths* indices = call.shape(1);
  if (axis < 0 || indices == nullptr) return std::nullopt;
  Lengths shape = call.input;
  shape.insert(shape.erase(shape.begin() + axis), indices->begin(), indices->end());
  return shape;
}

Result gather_nd(const Call& call) {
  const Lengths* indices = call.shape(1);
  if (indices == nullptr || indices->empty() || call.node.integer("batch_dims", 0) != 0) return std::nullopt;
  const std::int64_t depth = indices->back().number().value_or(-1);
  if (depth < 0 || depth > std::ssize(call.input)) return std::nullopt;
  Lengths shape(indices->begin(), indices->end() - 1);
  shape.insert(shape.end(), call.input.begin() + depth, call.input.end());
  return shape;
}

Result gather_elements(const Call& call) {
  return call.shape(1) != nullptr ? Result(*call.shape(1)) : std::nullopt;
}

Result dynamic_quantize(const Call& call) {
  return call.node.output() == &call.output ? call.input : Lengths();
}

Result unsqueeze(const Call& call) {
  const std::optional<Integers> axes = call.numbers_or(1, {});
  if (!axes) return std::nullopt;
  Lengths shape;
  for (std::size_t from = 0; const bool is_new : marks_of(*axes, call.input.size() + axes->size()))
    shape.push_back(is_new ? Length(1) : call.input[from++]);
  return shape.empty() ? std::nullopt : Result(shape);
}

/// Takes the listed axes out, or gives them the length 1.
Result shrink(const Lengths& input, const Integers& axes, bool keeps) {
  const std::vector<bool> marks = marks_of(axes, input.size());
  if (axes.empty() || marks.empty()) return std::nullopt;
  Lengths shape;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (keeps || !marks[axis]) shape.push_back(marks[axis] ? Length(1) : input[axis]);
  }
  return shape;
}

Result squeeze(const Call& call) {
  if (call.node.input(1) == nullptr && call.input == Lengths{1}) return Lengths();
  const std::optional<Integers> axes = call.numbers_or(1, {});
  return axes ? shrink(call.input, *axes, false) : std::nullopt;
}

Result reduce(const Call& call) {
  const Integers* given = call.node.find<Integers>("axes");
  const std::optional<Integers> axes = call.numbers_or(1, given != nullptr ? *given : Integers());
  return axes ? shrink(call.input, *axes, call.node.integer("keepdims", 1) != 0) : std::nullopt;
}

Result concat(const Call& call) {
  const int axis = call.axis(0);
  if (axis < 0) return std::nullopt;
  Lengths shape = call.input;
  for (int index = 1; index < std::ssize(call.node.inputs); ++index) {
    const Lengths* next = call.shapes.of(call.node.input(index), shape.size());
    if (next == nullptr) return std::nullopt;
    // The other axes are equal. A cache comes first, and files say the least about that.
    for (int each = 0; each < std::ssize(shape); ++each) {
      if (each == axis) {
        shape[each] = shape[each] + (*next)[each];
      } else if (!shape[each].number() && call.shapes.is_given((*next)[each])) {
        shape[each] = (*next)[each];
      }
    }
  }
  return shape;
}

Result reshape(const Call& call) {
  if (call.content(1) == nullptr) return std::nullopt;
  Lengths shape = *call.content(1);
  for (std::size_t axis = 0; axis < std::min(shape.size(), call.input.size()); ++axis) {
    if (shape[axis] == 0 && call.node.integer("allowzero", 0) == 0) shape[axis] = call.input[axis];
  }
  const auto rest = std::ranges::find(shape, Length(-1));
  if (rest == shape.end()) return shape;
  // Axes that stay are cancelled first, since a sum such as `past + tokens` is no divisor.
  Lengths before = call.input;
  Lengths after;
  for (const Length& length : shape) {
    if (const auto same = std::ranges::find(before, length); same != before.end()) {
      before.erase(same);
    } else if (&length != &*rest) {
      after.push_back(length);
    }
  }
  const Length divisor = product(after.begin(), after.end());
  *rest = divisor == open_length()
              ? divisor
              : product(before.begin(), before.end()).divided_by(divisor).value_or(open_length());
  return shape;
}

Result flatten(const Call& call) {
  const int axis = call.node.integer("axis", 1) == std::ssize(call.input)
                       ? static_cast<int>(call.input.size())
                       : call.axis(1);
  if (axis < 0) return std::nullopt;
  const auto middle = call.input.begin() + axis;
  return Lengths{product(call.input.begin(), middle), product(middle, call.input.end())};
}

Result expand(const Call& call) {
  return call.content(1) != nullptr ? Result(broadcast(call.input, *call.content(1))) : std::nullopt;
}

Result slice(const Call& call) {
  const Lengths* count = call.shapes.of(call.node.input(1), 1);
  const std::int64_t cuts = count != nullptr ? count->front().number().value_or(0) : 0;
  if (cuts < 1 || cuts > std::ssize(call.input)) return std::nullopt;
  Integers first_axes(cuts);
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const std::optional<Integers> axes = call.numbers_or(3, first_axes);
  if (!axes || std::ssize(*axes) != cuts || marks_of(*axes, call.input.size()).empty()) return std::nullopt;
  const Lengths* starts = call.content(1);
  const Lengths* ends = call.content(2);
  const bool is_plain = starts != nullptr && ends != nullptr && ends->size() == starts->size() &&
                        call.numbers_or(4, Integers(cuts, 1)) == Integers(cuts, 1);
  Lengths shape = call.input;
  for (std::int64_t cut = 0; cut < cuts; ++cut) {
    Length& length = shape[settle_axis((*axes)[cut], shape.size())];
    const std::optional<Length> start = is_plain ? place_on_axis((*starts)[cut], length) : std::nullopt;
    const std::optional<Length> end = is_plain ? place_on_axis((*ends)[cut], length) : std::nullopt;
    length = start && end && end->is_at_least(*start) ? *end - *start : open_length();
  }
  return shape;
}

Result split(const Call& call) {
  const int axis = call.axis(0);
  if (axis < 0) return std::nullopt;
  const std::vector<Value*>& outputs = call.node.outputs;
  Lengths shape = call.input;
  if (call.node.input(1) == nullptr) {
    shape[axis] = shape[axis].divided_by(std::ssize(outputs)).value_or(open_length());
  } else if (const Lengths* sizes = call.content(1); sizes != nullptr && sizes->size() == outputs.size()) {
    shape[axis] = (*sizes)[std::ranges::find(outputs, &call.output) - outputs.begin()];
  } else {
    shape[axis] = open_length();
  }
  return shape;
}

Result transpose(const Call& call) {
  const Integers* order = call.node.find<Integers>("perm");
  if (order == nullptr) return Lengths(call.input.rbegin(), call.input.rend());
  if (order->size() != call.input.size() || marks_of(*order, order->size()).empty()) return std::nullopt;
  Lengths shape;
  for (const std::int64_t axis : *order) shape.push_back(call.input[settle_axis(axis, order->size())]);
  return shape;
}

Result matmul(const Call& call) {
  const Lengths& left = call.input;
  const Lengths* right = call.shape(1);
  if (left.size() < 2 || right == nullptr || right->size() < 2) return std::nullopt;
  Lengths shape = broadcast({left.begin(), left.end() - 2}, {right->begin(), right->end() - 2});
  shape.insert(shape.end(), {left[left.size() - 2], right->back()});
  return shape;
}

Result gemm(const Call& call) {
  const Lengths* right = call.shapes.of(call.node.input(1), 2);
  if (call.input.size() != 2 || right == nullptr) return std::nullopt;
  return Lengths{call.input[call.node.integer("transA", 0) != 0 ? 1 : 0],
                 (*right)[call.node.integer("transB", 0) != 0 ? 0 : 1]};
}

Result range(const Call& call) {
  const Lengths* start = call.content(0);
  const Lengths* end = call.content(1);
  const bool is_plain = start != nullptr && end != nullptr && start->size() == 1 && end->size() == 1 &&
                        call.numbers_or(2, {}) == Integers{1} && end->front().is_at_least(start->front());
  return Lengths{is_plain ? end->front() - start->front() : open_length()};
}

Result constant_of_shape(const Call& call) {
  return call.content(0) != nullptr ? Result(*call.content(0)) : std::nullopt;
}

Result runtime_operator(const Call& call) {
  const Node& node = call.node;
  const bool is_first = node.output() == &call.output;
  if (node.op_type == "SkipLayerNormalization" || node.op_type == "SkipSimplifiedLayerNormalization")
    return is_first || node.output(3) == &call.output ? Result(call.input) : std::nullopt;
  for (const char* op_type : {"BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding"}) {
    if (node.op_type == op_type) return call.input;
  }
  if (node.op_type == "MatMulNBits" && !call.input.empty()) {
    Lengths shape = call.input;
    shape.back() = node.integer("N", 0);
    return shape;
  }
  if (node.op_type == "MultiHeadAttention") {
    const Lengths* values = call.shapes.of(node.input(2), 3);
    if (!is_first || call.input.size() != 3 || values == nullptr) return std::nullopt;
    return Lengths{call.input[0], call.input[1], values->back()};
  }
  if ((node.op_type == "Attention" || node.op_type == "QAttention") && is_first &&
      node.find<Integers>("qkv_hidden_sizes") == nullptr && call.input.size() == 3) {
    const Lengths* weight = call.shapes.of(node.input(1), 2);
    if (weight == nullptr) return std::nullopt;
    return Lengths{call.input[0], call.input[1], weight->back().divided_by(3).value_or(open_length())};
  }
  if (node.op_type != "GroupQueryAttention" || !is_first || call.input.size() != 3) return std::nullopt;
  if (node.input(1) != nullptr) return call.input;
  const Length heads = node.integer("num_heads", 0);
  const std::optional<Length> size =
      call.input[2].divided_by(heads + Length(node.integer("kv_num_heads", 0)) * 2);
  return Lengths{call.input[0], call.input[1], size ? *size * heads : open_length()};
}

const std::map<std::string_view, Result (*)(const Call&)> rules{
    {"Concat", concat},
    {"ConstantOfShape", constant_of_shape},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {"MatMulInteger", matmul},
    {"Range", range},
    {"ReduceMax", reduce},
    {"ReduceMean", reduce},
    {"ReduceMin", reduce},
    {"ReduceSum", reduce},
    {"Reshape", reshape},
    {"Shape", shape_of_shape},
    {"Slice", slice},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
};

bool keeps_shape(const Node& node) {
  return (has(node, ir::Trait::normalises) || node.is_any({"Abs",
                                                           "BatchNormalization",
                                                           "Cast",
                                                           "Clip",
                                                           "Cos",
                                                           "CumSum",
                                                           "DequantizeLinear",
                                                           "Dropout",
                                                           "Elu",
                                                           "Erf",
                                                           "Exp",
                                                           "Gelu",
                                                           "HardSigmoid",
                                                           "HardSwish",
                                                           "Identity",
                                                           "IsNaN",
                                                           "LeakyRelu",
                                                           "Log",
                                                           "Mish",
                                                           "Neg",
                                                           "Not",
                                                           "PRelu",
                                                           "QuantizeLinear",
                                                           "Reciprocal",
                                                           "Relu",
                                                           "RotaryEmbedding",
                                                           "ScatterND",
                                                           "Sigmoid",
                                                           "SimplifiedLayerNormalization",
                                                           "Sin",
                                                           "Softmax",
                                                           "Softplus",
                                                           "Sqrt",
                                                           "Tanh",
                                                           "Trilu"}));
}

bool broadcasts(const Node& node) {
  return node.is_any({"Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max",
                      "Min", "Mod", "Mul", "Or", "Pow", "Sub", "Sum", "Where"});
}

}  // namespace

std::optional<Lengths> infer_shape(Shapes& shapes, Value& value) {
  const Node& node = *value.producer;
  const Lengths* input = shapes.of(node.input(0));
  if (Result shape = infer_image_shape(shapes, value)) return shape;
  if (input == nullptr) return std::nullopt;
  const Call call{shapes, node, value, *input};
  if (node.domain == ir::microsoft_domain) return runtime_operator(call);
  if (keeps_shape(node)) return node.output() == &value ? Result(*input) : std::nullopt;
  if (broadcasts(node)) return elementwise(call);
  const auto rule = rules.find(node.op_type);
  return node.domain.empty() && rule != rules.end() ? rule->second(call) : std::nullopt;
}

}  // namespace bitgauge::passes::fusion
