#include "passes/random_graph.h"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "support/models.h"

namespace bitgauge::test {
namespace {

using Names = std::vector<std::string>;

class Generator {
 public:
  Generator(unsigned seed, int opset) : random_(seed), opset_(opset) {}

  std::string run() && {
    text_ = "total = ReduceSum<keepdims = 0>(x)\n";
    text_ += fmt::format("positive = Greater(total, {})\n", constant("float", "0"));
    const std::string last = block({"x"}, 0);
    return fmt::format("g (float[1,4,3,3] x) => (float[1,4,3,3] y) {{ {} y = Identity({}) }}", text_, last);
  }

 private:
  unsigned below(std::size_t count) { return random_() % count; }
  std::string new_name() { return fmt::format("t{}", names_++); }

  std::string add(const std::string& call, const Names& inputs) {
    std::string name = new_name();
    text_ += fmt::format("{} = {}({})\n", name, call, fmt::join(inputs, ", "));
    return name;
  }

  std::string constant(const std::string& type, const std::string& values) {
    return add(fmt::format("Constant<value = {} {{{}}}>", type, values), {});
  }

  /// There are few seeds, so that branches come to hold equal weights.
  std::string numbers(const Dims& shape, float mean = 0, const std::string& type = "float") {
    std::vector<float> values = normal(shape, below(3), 0.4F).values;
    for (float& value : values) value = mean == 0 ? value : mean + std::abs(value);
    return constant(fmt::format("{}[{}]", type, fmt::join(shape, ",")),
                    fmt::format("{:.5f}", fmt::join(values, ", ")));
  }

  std::string weight(const Dims& shape) {
    switch (below(6)) {
      case 0:
        return add(shape.size() == 2 ? "Transpose" : "Transpose<perm = [1, 0, 2, 3]>", {numbers(shape)});
      case 1:
        return add("Mul", {numbers(shape), numbers({1}, 1)});
      case 2:
        return add("Cast<to = 1>", {numbers(shape, 0, "double")});
      default:
        return numbers(shape);
    }
  }

  std::string affine(const std::string& x) {
    if (below(3) == 0)
      return add("BatchNormalization", {x, numbers({4}), numbers({4}), numbers({4}), numbers({4}, 0.5)});
    // The last shape varies along another axis than the channels.
    const std::array<Dims, 4> shapes{Dims{4, 1, 1}, Dims{1, 4, 1, 1}, Dims{1}, Dims{3}};
    const std::array op_types{"Add", "Mul", "Sub", "Div"};
    const std::string operand = numbers(shapes[below(4)], 0.5);
    const unsigned op = below(4);
    return add(op_types[op], op < 3 && below(2) == 0 ? Names{operand, x} : Names{x, operand});
  }

  std::string conv(const std::string& x) {
    Names inputs{x, weight({4, 4, 1, 1})};
    if (below(2) == 0) inputs.push_back(numbers({4}));
    std::string result = add("Conv", inputs);
    while (below(2) == 0) result = affine(result);
    return result;
  }

  std::string gemm(const std::string& x) {
    const std::string rows = add("Reshape", {x, constant("int64[2]", "9, 4")});
    const std::string call = fmt::format("Gemm<alpha = 0.7, beta = 1.5, transB = {}>", below(2));
    const std::string scaled = add("Mul", {add(call, {rows, weight({4, 4}), numbers({4})}), numbers({4})});
    return add("Reshape", {scaled, constant("int64[4]", "1, 4, 3, 3")});
  }

  std::string resize(const std::string& x) {
    const std::string uneven = add("Resize", {x, constant("float[4]", "1.0, 1.0, 0.7, 1.7")});
    return add("Resize", {uneven, constant("float[4]", "1.0, 1.0, 1.5, 0.6")});
  }

  /// The text of a block that starts from `visible`, whose result is called `output`.
  std::string nested(const Names& visible, int depth, const std::string& output) {
    std::string outer = std::exchange(text_, "");
    const std::string last = block(visible, depth + 1);
    return std::exchange(text_, std::move(outer)) + fmt::format("{} = Tanh({})", output, last);
  }

  std::string control_flow(Names visible, int depth) {
    const std::string start = visible.back();
    const std::string in = new_name();
    const std::string out = new_name();
    const unsigned kind = below(3);
    if (kind == 0) {  // Both branches use one name.
      const std::string first = nested(visible, depth, out);
      return add(fmt::format("If<then_branch = a () => (float[1,4,3,3] {0}) {{ {1} }}, "
                             "else_branch = b () => (float[1,4,3,3] {0}) {{ {2} }}>",
                             out, first, nested(visible, depth, out)),
                 {"positive"});
    }
    visible.push_back(in);
    const std::string body = nested(visible, depth, out);
    if (kind == 1) {
      return add(fmt::format("Loop<body = b (int64 {0}_i, bool {0}_c, float[1,4,3,3] {0}) => (bool {1}_c, "
                             "float[1,4,3,3] {1}) {{ {1}_c = Identity({0}_c) {2} }}>",
                             in, out, body),
                 {constant("int64", "2"), constant("bool", "1"), start});
    }
    return add(fmt::format("Scan<num_scan_inputs = 1, body = b (float[1,4,3,3] {0}, float {0}_e) => "
                           "(float[1,4,3,3] {1}) {{ {2} }}>",
                           in, out, body),
               {start, numbers({2})});
  }

  std::string step(const Names& visible, int depth) {
    const std::string& x = visible.back();
    switch (below(14)) {
      case 0:
        return gemm(x);
      case 1:
        return add("Add", {add("MatMul", {x, weight({3, 3})}), numbers({3})});
      case 2:
        return add("Add", {x, visible[below(visible.size())]});
      case 3:
        return add(below(2) == 0 ? "Identity" : "Dropout", {x});
      case 4:
        return add("Relu", {x});
      case 5:
        return opset_ < 11 ? resize(x)
                           : add("Clip", {conv(x), constant("float", "0"), constant("float", "6")});
      case 6:
        return add("Add", {x, add(below(2) == 0 ? "Softmax<axis = 2>" : "Hardmax<axis = 1>", {"x"})});
      case 7:
      case 8:
        return depth < 2 ? control_flow(visible, depth) : affine(x);
      default:
        return conv(x);
    }
  }

  std::string block(Names visible, int depth) {
    for (unsigned count = 2 + below(depth == 0 ? 8 : 3); count > 0; --count)
      visible.push_back(step(visible, depth));
    return visible.back();
  }

  std::mt19937 random_;
  int opset_;
  int names_ = 0;
  std::string text_;
};

}  // namespace

std::string random_graph(unsigned seed, int opset) { return Generator(seed, opset).run(); }

}  // namespace bitgauge::test
