#include "graph/rules.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.h"

namespace bitgauge::graph {
namespace {

using Kind = Step::Kind;

constexpr const char* no_kernel = "no integer kernel";

struct Subject {
  const Editor& editor;
  int index;
  const onnx::NodeProto& node;
  const PlanOptions& options;

  bool excluded(const onnx::NodeProto& other) const {
    return options.exclude.contains(other.name()) || options.exclude.contains(other.op_type());
  }
  bool constant(int input) const { return editor.initializer(input_of(node, input)) != nullptr; }
  /// For a float32 initializer.
  bool all_finite(const std::string& tensor) const {
    const onnx::TensorProto& stored = *editor.initializer(tensor);
    if (stored.data_location() == onnx::TensorProto::EXTERNAL)
      return editor.document().blob_of(stored).holds_finite_floats();
    return std::ranges::all_of(editor.constant(tensor).values,
                               [](float value) { return std::isfinite(value); });
  }
  /// The node that alone reads `tensor`, if it may join this step; otherwise -1.
  int follower(const std::string& tensor) const {
    const int next = editor.sole_consumer(tensor);
    return next < 0 || excluded(editor.node(next)) || editor.document().learned_activations.contains(tensor)
               ? -1
               : next;
  }
  Step step(Kind kind, std::vector<int> inputs) const {
    return {.kind = kind,
            .node = index,
            .inputs = std::move(inputs),
            .results = {node.output().begin(), node.output().end()}};
  }
};

Verdict weighted(const Subject& subject, Kind kind, int least_rank, int axis) {
  const auto& [editor, index, node, options] = subject;
  if (!subject.constant(1)) return "its weight is not a constant";
  if (subject.constant(0)) return "its input is a constant";
  const Dims shape = editor.constant_shape(node.input(1)).value_or(Dims{});
  if (shape.size() < least_rank || element_count(shape) == 0) return "its weight has no channel axis";
  if (!subject.all_finite(node.input(1))) return "its weight holds NaN or infinity";
  const auto& learned = editor.document().learned_weights;
  if (const auto found = learned.find(node.input(1)); found == learned.end()) {
    if (options.learned_weights_only) return "its weight was not trained with fake quantization";
  } else if (found->second.scales.size() > 1 && found->second.axis != axis) {
    return "its weight was quantized along an axis that integer kernels do not take";
  }

  Step step = subject.step(kind, {0});
  step.weight_axis = axis;
  if (const std::string& bias = input_of(node, 2); !bias.empty() && options.target != Target::tensorrt) {
    if (editor.constant_shape(bias) != Dims{shape[axis]})
      return "its bias is not one constant for each channel";
    if (!subject.all_finite(bias)) return "its bias holds NaN or infinity";
    step.bias = {index, 2};
  }
  return step;
}

Verdict conv(const Subject& subject) { return weighted(subject, Kind::convolution, 3, 0); }

Verdict conv_transpose(const Subject& subject) {
  if (subject.options.target != Target::tensorrt || int_attribute(subject.node, "group", 1) != 1)
    return no_kernel;
  return weighted(subject, Kind::convolution, 3, 1);
}

Verdict gemm(const Subject& subject) {
  return weighted(subject, Kind::product, 2, int_attribute(subject.node, "transB", 0) != 0 ? 0 : 1);
}

Verdict matmul(const Subject& subject) {
  const auto& [editor, index, node, options] = subject;
  if (!subject.constant(1)) {
    if (subject.constant(0)) return "its weight is the left operand";
    if (editor.dtype(node.output(0)) != DType::float32) return "its type is unknown";
    return subject.step(Kind::product, {0, 1});
  }
  const Dims shape = editor.constant_shape(node.input(1)).value_or(Dims{});
  if (shape.size() > 2) return "its weight has more than two axes";
  Verdict verdict = weighted(subject, Kind::product, 2, 1);

  // ONNX Runtime joins a MatMul and a float bias into a float Gemm, so the bias must be an integer too.
  Step* const step = std::get_if<Step>(&verdict);
  const int next = subject.follower(node.output(0));
  if (step == nullptr || next < 0 || !is(editor.node(next), "Add") || options.target == Target::tensorrt)
    return verdict;
  const onnx::NodeProto& add = editor.node(next);
  const int position = add.input(0) == node.output(0) ? 1 : 0;
  const std::optional<Dims> bias = editor.constant_shape(add.input(position));
  if (bias && !bias->empty() && (*bias)[bias->size() - 1] == shape[1] && element_count(*bias) == shape[1] &&
      subject.all_finite(add.input(position))) {
    step->bias = {next, position};
    step->results = {add.output(0)};
  }
  return verdict;
}

Verdict gather(const Subject& subject) {
  const auto& [editor, index, node, options] = subject;
  const Dims shape = editor.constant_shape(node.input(0)).value_or(Dims{});
  if (shape.size() != 2 || element_count(shape) == 0 || int_attribute(node, "axis", 0) != 0 ||
      options.learned_weights_only)
    return no_kernel;
  if (!subject.all_finite(node.input(0))) return "its table holds NaN or infinity";
  Step step = subject.step(Kind::lookup, {});
  step.table = node.input(0);
  return step;
}

Verdict combination(const Subject& subject) {
  std::vector<int> inputs(subject.node.input_size());
  std::iota(inputs.begin(), inputs.end(), 0);
  if (std::ranges::any_of(inputs, [&](int input) { return subject.constant(input); }))
    return "an input is a constant";
  return subject.step(Kind::combination, inputs);
}

Verdict average_pool(const Subject& subject) {
  const auto* dilations = find_attribute(subject.node, "dilations");
  if (dilations != nullptr && std::ranges::any_of(dilations->ints(), [](auto step) { return step != 1; })) {
    return "the integer kernel takes no dilation";
  }
  if (int_attribute(subject.node, "ceil_mode", 0) != 0 &&
      int_attribute(subject.node, "count_include_pad", 0) != 0) {
    return "the integer kernel divides windows that overhang by the wrong count";
  }
  return combination(subject);
}

const std::map<std::string_view, Verdict (*)(const Subject&)> rules{
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {"Gather", gather},
    {"Add", combination},
    {"Concat", combination},
    {"AveragePool", average_pool},
    {"GlobalAveragePool", combination},
};

void join_clamp(const Subject& subject, Step& step) {
  const int next = subject.follower(step.results[0]);
  if (next < 0) return;
  const onnx::NodeProto& node = subject.editor.node(next);
  Step::Clamp clamp{next};
  if (is(node, "Relu")) {
    clamp.min = 0;
  } else if (is(node, "Clip")) {
    for (const auto& [position, bound] : {std::pair{1, &clamp.min}, {2, &clamp.max}}) {
      if (!input_of(node, position).empty())
        *bound = subject.editor.scalar(node.input(position)).value_or(NAN);
    }
    if (!(clamp.min < clamp.max)) return;
  } else {
    return;
  }
  step.clamp = clamp;
  step.results = {node.output(0)};
}

}  // namespace

bool moves_values(const onnx::NodeProto& node) {
  static const std::set<std::string_view> movers{"Flatten", "Identity", "Relu",      "Reshape",  "Slice",
                                                 "Split",   "Squeeze",  "Transpose", "Unsqueeze"};
  if (std::ranges::count(node.output(), "") > 0) return false;
  if (is(node, "MaxPool")) return node.output_size() == 1;
  if (is(node, "Resize")) {
    const auto* mode = find_attribute(node, "mode");
    return (mode == nullptr || mode->s() == "nearest") &&
           float_attribute(node, "extrapolation_value", 0) == 0;
  }
  return is_standard(node) && movers.contains(node.op_type());
}

bool has_dynamic_form(const Editor& editor, const Step& step) {
  return step.kind == Kind::product && step.weight_axis &&
         int_attribute(editor.node(step.node), "transA", 0) == 0;
}

Verdict judge(const Editor& editor, int index, const PlanOptions& options, std::string_view fragility) {
  const Subject subject{editor, index, editor.node(index), options};
  const onnx::NodeProto& node = subject.node;
  if (subject.excluded(node)) return "excluded";
  const auto fallback = options.fallbacks.find(node.name());
  if (fallback != options.fallbacks.end() && fallback->second == Fallback::floating)
    return "the budget needs it in float";
  // Where a model was trained with fake quantization, the training has decided.
  if (!fragility.empty() && editor.document().learned_activations.empty()) return std::string(fragility);
  if (is(node, "If") || is(node, "Loop") || is(node, "Scan"))
    return "the graphs inside control flow are skipped";
  const auto rule = rules.find(node.op_type());
  if (!is_standard(node) || (rule == rules.end() && !moves_values(node))) return no_kernel;
  std::vector operands{node.output(0), node.input(0)};
  if (rule != rules.end() && !is(node, "Gather")) operands.push_back(input_of(node, 1));
  for (const std::string& tensor : operands) {
    const DType type = editor.dtype(tensor).value_or(DType::float32);
    if (type != DType::float32)
      return fmt::format("it computes in {}, and only float32 is quantized", name_of(type));
  }
  if (rule == rules.end()) return subject.step(Kind::movement, {0});

  Verdict verdict = rule->second(subject);
  Step* const step = std::get_if<Step>(&verdict);
  if (step == nullptr || step->kind == Kind::lookup) return verdict;
  if (options.dynamic || fallback != options.fallbacks.end()) {
    if (!has_dynamic_form(editor, *step)) return "only products with a weight can be dynamic";
    step->kind = Kind::dynamic;
    step->inputs.clear();
  } else if (options.target != Target::tensorrt) {
    join_clamp(subject, *step);
  }
  return verdict;
}

std::set<std::string> unmatched_exclusions(Model& model, std::set<std::string> exclude) {
  for_each_graph(*model.document().proto.mutable_graph(), [&](const onnx::GraphProto& graph) {
    for (const onnx::NodeProto& node : graph.node()) {
      exclude.erase(node.name());
      exclude.erase(node.op_type());
    }
  });
  return exclude;
}

bool is_operator_type(const std::string& word) { return onnx::OpSchemaRegistry::Schema(word) != nullptr; }

}  // namespace bitgauge::graph
