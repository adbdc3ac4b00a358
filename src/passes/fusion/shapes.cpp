#include "passes/fusion/shapes.h"

#include <algorithm>
#include <limits>

#include "ir/files.h"
#include "ir/ports.h"

namespace bitgauge::passes::fusion {
namespace {

using ir::Node;
using ir::Value;

bool is_usable(const Length& length) {
  return length.is_short() && std::ranges::none_of(length.terms(), [](const auto& term) {
           return std::ranges::count(term.first, unexplained) > 0;
         });
}

bool is_short_list(const Lengths& shape) {
  return shape.empty() ||
         (shape.size() == 1 && shape[0].number().value_or(Dims::max_rank + 1) <= Dims::max_rank);
}

Shapes::Facts facts_of(const ir::Constant& constant) {
  const Lengths shape(constant.shape.begin(), constant.shape.end());
  const std::optional<DType> dtype = ir::dtype_of(constant.type);
  const bool counts = dtype == DType::int64 || dtype == DType::int32 || dtype == DType::boolean;
  if (!counts || !constant.is_readable() || !is_short_list(shape)) return {shape};
  const std::vector<std::int64_t> numbers = constant.integers();
  return {shape, Lengths(numbers.begin(), numbers.end())};
}

}  // namespace

int settle_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  return axis < -count || axis >= count ? -1 : static_cast<int>(axis < 0 ? axis + count : axis);
}

std::optional<Length> place_on_axis(const Length& index, const Length& length) {
  // Exporters write the limit of int32 or int64 for "to the end".
  constexpr std::int64_t far = std::numeric_limits<std::int32_t>::max();
  const std::int64_t number = index.number().value_or(0);
  if (number >= far) return length;
  if (number <= -far) return 0;
  Length place = number < 0 ? length + index : index;
  if (number < 0 && Length(0).is_at_least(place)) return 0;
  if (!place.is_at_least(0)) return std::nullopt;
  if (length.is_at_least(place)) return place;
  return place.is_at_least(length) ? std::optional(length) : std::nullopt;
}

Shapes::Shapes(const ir::Model& model, const ir::Graph& graph)
    : model_(model), graph_(graph), inputs_(inputs_of(model)) {
  // In order, so that `find` never recurses far.
  for (const Node* node : graph.nodes) {
    for (Value* output : node->outputs) find(output);
  }
}

Length Shapes::new_symbol(Origin origin) {
  origins_.push_back(origin);
  return Length::symbol(static_cast<int>(origins_.size()) - 1);
}

Length Shapes::quotient(const Length& dividend, std::int64_t divisor) {
  if (const std::optional<std::int64_t> number = dividend.number()) return *number / divisor;
  if (divisor == 1 || !is_usable(dividend)) return dividend;
  const auto [entry, is_new] = quotients_.try_emplace({dividend.terms(), divisor});
  if (is_new) entry->second = new_symbol({});
  return entry->second;
}

// A symbol's origin is an input that this graph reads already, so one part of a joined model never comes to
// read another's.
Shapes::Facts Shapes::declared(Value& input) {
  const auto port = std::ranges::find(model_.main().inputs, &input, &ir::Graph::Port::value);
  const auto spec = std::ranges::find(inputs_, input.name, &InputSpec::name);
  if (spec == inputs_.end()) return {};
  const std::vector<std::string> names = ir::axis_names(*port);
  const Dims lengths = spec->shape.value_or(Dims());
  if (names.empty()) return {};
  // Files often call a mask's length as they do that of the new tokens, though it covers the past ones too.
  const bool is_mask = input.name.find("mask") != std::string::npos;
  Lengths shape;
  for (int axis = 0; axis < std::ssize(names); ++axis) {
    if (lengths[axis] > 0) {
      shape.emplace_back(lengths[axis]);
    } else if (names[axis].empty() || (is_mask && axis > 0)) {
      shape.push_back(new_symbol({&input, axis}));
    } else {
      const auto [entry, is_new] = named_.try_emplace({names[axis], axis});
      if (is_new) entry->second = new_symbol({&input, axis});
      shape.push_back(entry->second);
    }
  }
  return {shape};
}

const Shapes::Facts& Shapes::find(Value* value) {
  const auto [entry, is_new] = facts_.try_emplace(value);
  Facts& facts = entry->second;
  if (!is_new || value == nullptr) return facts;
  if (value->constant) return facts = facts_of(*value->constant);
  if (value->producer == nullptr) return facts = declared(*value);
  // The inputs of a widened float16 model reach a branch through a Cast.
  const bool widens = value->producer->is("Cast") && value->producer->parent(0) == nullptr;
  if (value->graph != &graph_ && !widens) return facts;

  std::optional<Lengths> shape = infer_shape(*this, *value);
  if (!shape || shape->size() > Dims::max_rank) return facts;
  for (Length& length : *shape) {
    if (!is_usable(length) || length.number().value_or(0) < 0) length = new_symbol({});
  }
  std::optional<Lengths> content =
      is_short_list(*shape) ? infer_content(*this, *value, *shape) : std::nullopt;
  const Length count = shape->empty() ? Length(1) : shape->front();
  if (content && count == std::ssize(*content) && std::ranges::all_of(*content, is_usable))
    facts.content = std::move(content);
  facts.shape = std::move(shape);
  return facts;
}

const Lengths* Shapes::of(Value* value) {
  const std::optional<Lengths>& shape = find(value).shape;
  return shape ? &*shape : nullptr;
}

const Lengths* Shapes::of(Value* value, std::size_t rank) {
  const Lengths* shape = of(value);
  return shape != nullptr && shape->size() == rank ? shape : nullptr;
}

const Lengths* Shapes::content(Value* value) {
  const std::optional<Lengths>& content = find(value).content;
  return content ? &*content : nullptr;
}

bool Shapes::are_same(Value* first, Value* second) {
  return of(first) != nullptr && of(second) != nullptr && *of(first) == *of(second);
}

std::optional<std::vector<std::int64_t>> Shapes::numbers(Value* value) {
  const Lengths* lengths = content(value);
  if (lengths == nullptr) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const Length& length : *lengths) {
    const std::optional<std::int64_t> number = length.number();
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

Shapes::Part Shapes::part(Value* value) {
  const Node* node = value->producer;
  if (node == nullptr || !node->is_any({"Slice", "Split"})) return {};
  const Lengths* whole = of(node->input(0));
  const Lengths* shape = whole != nullptr ? of(value, whole->size()) : nullptr;
  if (shape == nullptr) return {};
  const auto axis = static_cast<int>(std::ranges::mismatch(*whole, *shape).in1 - whole->begin());
  if (axis == std::ssize(*whole)) return {};

  Length start;
  if (node->is("Split")) {
    for (int index = 0; node->output(index) != value; ++index) {
      const Lengths* earlier = of(node->output(index), whole->size());
      if (earlier == nullptr) return {};
      start = start + (*earlier)[axis];
    }
  } else {
    const Lengths* starts = content(node->input(1));
    if (starts == nullptr || starts->size() != 1) return {};
    const std::optional<Length> place = place_on_axis(starts->front(), (*whole)[axis]);
    if (!place || !is_given((*shape)[axis])) return {};
    start = *place;
  }
  return {node->input(0), axis, start, start + (*shape)[axis]};
}

bool Shapes::is_given(const Length& length) const {
  return std::ranges::all_of(length.terms(), [&](const auto& term) {
    return std::ranges::all_of(term.first, [&](int symbol) { return origins_[symbol].input != nullptr; });
  });
}

}  // namespace bitgauge::passes::fusion
