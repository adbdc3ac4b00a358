// Quantized graphs as text, and the comparison of each with its injected form.
#pragma once

#include <fmt/ranges.h>

#include "engine/inject.h"
#include "support/each_target.h"
#include "support/models.h"

namespace bitgauge::test {

/// It has one input, `x`. Every scale is a power of two, so float arithmetic on its integers is exact.
class QuantizedGraph {
 public:
  QuantizedGraph(const Dims& input, unsigned seed) : input_(input), random_(seed) {}

  int draw(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }

  /// Adds a node such as `Relu(t1)`, and returns its result.
  template <class... Arguments>
  std::string add(fmt::format_string<Arguments...> node, Arguments&&... arguments) {
    const std::string name = fmt::format("t{}", count_++);
    nodes_ += fmt::format("{} = {}\n", name, fmt::format(node, std::forward<Arguments>(arguments)...));
    return name;
  }

  template <class T>
  std::string constant(std::string_view type, const Dims& shape, const std::vector<T>& values) {
    const std::string name = fmt::format("c{}", count_++);
    const std::string axes = shape.empty() ? "" : fmt::format("[{}]", fmt::join(shape, ","));
    constants_.push_back(fmt::format("{}{} {} = {{{}}}", type, axes, name, fmt::join(values, ",")));
    return name;
  }
  std::string number(double value) { return constant("float", {}, std::vector{value}); }
  /// Random multiples of `step`, from `least` to `most` of it.
  std::string numbers(std::string_view type, const Dims& shape, int least, int most, double step = 1) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = step * draw(least, most);
    return constant(type, shape, values);
  }

  std::string rounded(const std::string& value, double scale, int zero, std::string_view type = "uint8") {
    const std::string parameters = number(scale) + ", " + constant(type, {}, std::vector{zero});
    return add("DequantizeLinear({}, {})", add("QuantizeLinear({}, {})", value, parameters), parameters);
  }

  /// Behind a DQ node, or else as the format `weights` spells it.
  std::string weight(const Dims& shape, int axis, int limit, bool for_integers = true) {
    const std::string integers = numbers("int8", shape, -limit, limit);
    if (for_integers) {
      return add("DequantizeLinear<axis={}>({}, {}, {})", axis, integers,
                 numbers("float", {shape[axis]}, 1, 2, 0x1p-9), numbers("int8", {shape[axis]}, 0, 0));
    }
    Dims scales = shape;
    for (int at = 0; at < shape.size(); ++at) scales[at] = at == axis ? shape[at] : 1;
    return add("Mul({}, {})", add("Cast<to=1>({})", integers), numbers("float", scales, 1, 2, 0x1p-9));
  }

  ir::Model model(const std::string& output) const {
    ir::Model model =
        model_of(fmt::format("graph (float[{}] x) => (y) <{}> {{\n{}y = Identity({})\n}}",
                             fmt::join(input_, ","), fmt::join(constants_, ", "), nodes_, output),
                 20);
    model.main().outputs[0].value->type = ir::onnx_type_of(DType::float32);
    return model;
  }

  /// The injected graph has these of our operators, and on every instruction set gives what this one gives in
  /// ONNX Runtime's float kernels.
  void expect_same(const std::string& output, const Injected& operators, double tolerance = 0) {
    SCOPED_TRACE(nodes_);
    std::vector<float> input(element_count(input_));
    for (float& value : input) value = static_cast<float>(draw(-256, 256)) / 64;
    const auto run = [&](const ir::Model& model, const runtime::SessionOptions& options) {
      const TensorView view(input.data(), DType::float32, input_);
      const auto result = runtime::Session(model, options, "the model").run(std::span(&view, 1));
      const TensorView values = result.outputs.at(0).view();
      return std::vector(values.as<float>(), values.as<float>() + values.size());
    };
    ir::Model injected = model(output);
    const std::vector<float> expected = run(injected, {.threads = 1, .integer_kernels = false});
    const Injected counts = engine::inject(injected, "the model");
    for (const auto& [op_type, count] : operators)
      EXPECT_EQ(counts.contains(op_type) ? counts.at(op_type) : 0, count) << op_type;
    for_each_target(
        [&] { EXPECT_LE(relative_error(expected, run(injected, {.threads = draw(1, 3)})), tolerance); });
  }

 private:
  Dims input_;
  std::mt19937 random_;
  int count_ = 0;
  std::vector<std::string> constants_;
  std::string nodes_;
};

/// Elsewhere, integer products are left to ONNX Runtime.
inline std::int64_t if_products_are_ours(std::int64_t count, [[maybe_unused]] bool are_convolutions) {
#ifdef __x86_64__
  return are_convolutions || __builtin_cpu_supports("amx-int8") == 0 ? count : 0;
#else
  return 0;
#endif
}

}  // namespace bitgauge::test
