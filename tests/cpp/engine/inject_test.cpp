#include <gtest/gtest.h>

#include "engine/quantized_graph.h"

namespace bitgauge {
namespace {

using test::if_products_are_ours;
using test::QuantizedGraph;

/// Below, at and above each width of a vector, and of a panel.
constexpr auto channel_counts = std::to_array<std::int64_t>({1, 3, 7, 8, 15, 16, 17, 33, 48, 64, 67, 130});

/// A depthwise layer of one tap, whose result is the start of a chain.
std::string start_chain(QuantizedGraph& graph, std::int64_t channels) {
  return graph.add("Conv<group={}>({}, {})", channels, graph.rounded("x", 0x1p-5, 128),
                   graph.weight({channels, 1, 1, 1}, 0, 127));
}

TEST(Injected, ConvolutionsGiveTheSameIntegersForEveryWindowAndTail) {
  for (unsigned seed = 0; seed < 72; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto draw = [&](int least, int most) -> std::int64_t {
      return std::uniform_int_distribution(least, most)(random);
    };
    const std::int64_t channels = channel_counts[seed % channel_counts.size()];
    const bool is_depthwise = channels > 1 && seed / channel_counts.size() % 2 == 0;
    const bool in_integers = seed < 48;
    const std::int64_t filters = is_depthwise ? channels : channel_counts[draw(0, channel_counts.size() - 1)];
    Dims input{draw(1, 2), channels};
    Dims kernels{filters, is_depthwise ? 1 : channels};
    std::array<std::vector<std::int64_t>, 3> window;
    for (std::int64_t axes = draw(1, 4) == 1 ? 1 : 2; axes > 0; --axes) {
      input.push_back(draw(7, 19));
      kernels.push_back(draw(1, is_depthwise ? 4 : 3));
      window[0].push_back(draw(1, 3));
      window[1].push_back(draw(1, 2));
      window[2].insert(window[2].end(), {draw(0, 2), draw(0, 2)});
    }

    QuantizedGraph graph(input, seed);
    const std::string x = in_integers ? graph.rounded("x", 0x1p-5, static_cast<int>(draw(0, 255))) : "x";
    const std::string y = graph.add("Conv<group={}, strides={}, dilations={}, pads={}>({}, {}, {})",
                                    is_depthwise ? channels : 1, window[0], window[1], window[2], x,
                                    graph.weight(kernels, 0, seed % 5 < 3 ? 64 : 127, in_integers),
                                    graph.numbers("float", {filters}, -64, 64, 0x1p-6));
    const char* const op_type = is_depthwise ? "Depthwise" : "Product";
    graph.expect_same(seed % 3 == 0 ? y : graph.rounded(y, 0x1p-4, static_cast<int>(draw(0, 200))),
                      {{op_type, is_depthwise || !in_integers ? 1 : if_products_are_ours(1, true)}});
  }
}

TEST(Injected, LargeLayersAreCutIntoBandsPassesAndTasks) {
  for (const auto [channels, side, filters] :
       {std::array<std::int64_t, 3>{3, 230, 20}, {360, 9, 70}, {40, 110, 8}}) {
    QuantizedGraph graph({1, channels, side, side}, 0);
    const std::string y =
        graph.add("Conv<pads=[1,1,1,1], strides=[2,2]>({}, {})", graph.rounded("x", 0x1p-3, 9),
                  graph.weight({filters, channels, 3, 3}, 0, 64));
    graph.expect_same(graph.add("Conv<pads=[1,1,1,1], group={}>({}, {})", filters,
                                graph.rounded(y, 0x1p-2, 90), graph.weight({filters, 1, 3, 3}, 0, 127)),
                      {{"Product", if_products_are_ours(1, true)}, {"Depthwise", 1}});
  }
}

TEST(Injected, SamePaddingFallsOnTheSameSide) {
  for (const char* side : {"SAME_UPPER", "SAME_LOWER"}) {
    QuantizedGraph graph({1, 8, 10, 9}, 0);
    graph.expect_same(graph.add(R"(Conv<group=8, auto_pad="{}", strides=[2,2]>({}, {}))", side,
                                graph.rounded("x", 0x1p-5, 7), graph.weight({8, 1, 3, 4}, 0, 127)),
                      {{"Depthwise", 1}});
  }
}

TEST(Injected, ProductsGiveTheSameSumsForEveryCountOfRows) {
  for (std::int64_t rows = 1; rows <= 30; ++rows) {
    const std::int64_t inputs = rows % 10 == 0 ? 500 : channel_counts[rows % channel_counts.size()];
    const std::int64_t filters = channel_counts[rows * 5 % channel_counts.size()];
    const bool in_integers = rows % 4 != 0;
    QuantizedGraph graph({rows, inputs}, rows);
    const std::string x =
        in_integers ? graph.rounded("x", 0x1p-5, rows % 3 == 0 ? -3 : 100, rows % 3 == 0 ? "int8" : "uint8")
                    : "x";
    const std::string bias = graph.numbers("float", {filters}, -64, 64, 0x1p-6);
    const std::string y =
        rows % 2 == 1
            ? graph.add("Gemm<transB=1>({}, {}, {})", x, graph.weight({filters, inputs}, 0, 127), bias)
            : graph.add("Add({}, {})",
                        graph.add("MatMul({}, {})", x, graph.weight({inputs, filters}, 1, 64, in_integers)),
                        bias);
    graph.expect_same(y, {{"Product", in_integers ? if_products_are_ours(1, false) : 1}});
  }
}

TEST(Injected, AChainTakesInEachActivation) {
  for (std::size_t index = 0;
       const char* activation : {"Relu", "Neg", "HardSwish", "Sigmoid", "Gelu", R"(Gelu<approximate="tanh">)",
                                 "LeakyRelu<alpha=0.3>", "HardSigmoid<alpha=0.4, beta=0.3>"}) {
    const std::int64_t channels = channel_counts[2 + index++];
    QuantizedGraph graph({2, channels, 5, 3}, 0);
    const std::string x = graph.add("Mul({}, {})", start_chain(graph, channels),
                                    graph.numbers("float", {channels, 1, 1}, 1, 16));
    const std::string y = graph.add("{}({})", activation, x);
    graph.expect_same(y, {{"Depthwise", 1}, {"Elementwise", 0}}, 3e-6);
    graph.expect_same(graph.add("Mul({}, {})", x, y), {{"Depthwise", 1}, {"Elementwise", 0}}, 3e-6);
  }
}

TEST(Injected, AChainTakesInArithmeticAndBoundsByChannel) {
  QuantizedGraph graph({2, 19, 4, 7}, 0);
  std::string x = start_chain(graph, 19);
  const auto list = [&] { return graph.numbers("float", {19, 1, 1}, 1, 2, 0.25); };
  x = graph.add("Sub({}, {})", list(), x);
  x = graph.add("Div({}, {})", x, list());
  x = graph.add("Clip({}, {}, {})", x, graph.number(-1), graph.number(3));
  x = graph.add("Min({}, {})", x, list());
  graph.expect_same(graph.rounded(graph.add("Max({}, {})", x, graph.number(-0.5)), 0x1p-6, 40),
                    {{"Depthwise", 1}, {"Elementwise", 0}});
}

TEST(Injected, AnyFunctionBetweenTwoRoundingsIsOneTable) {
  for (const std::int64_t channels : {9, 16, 37}) {
    QuantizedGraph graph({2, channels, 9, 11}, 0);
    const std::string x = graph.rounded(start_chain(graph, channels), 0x1p-7, 120);
    const std::string y = graph.add("Mul({}, {})", x, graph.add("Tanh({})", graph.add("Softplus({})", x)));
    const std::string output = graph.rounded(y, 0x1p-8, 80);
    graph.expect_same(output, {{"Depthwise", 1}});
    ir::Model model = graph.model(output);
    engine::inject(model, "the model");
    EXPECT_EQ(std::ranges::count(test::operators_of(model), "Softplus"), 0);
  }
}

TEST(Injected, ResidualSumsAndGatesFindTheirOperands) {
  for (const std::int64_t channels : {8, 23, 64}) {
    QuantizedGraph graph({3, channels, 4, 4}, 0);
    const std::string x = graph.rounded(start_chain(graph, channels), 0x1p-6, 110);
    const std::string y = graph.add("Conv<group={}, pads=[1,1,1,1]>({}, {})", channels, x,
                                    graph.weight({channels, 1, 3, 3}, 0, 127));
    const std::string sum =
        graph.rounded(graph.add("Add({}, {})", graph.rounded(y, 0x1p-6, 128), x), 0x1p-5, 100);
    const std::string gate = graph.add("HardSigmoid<alpha=0.5>({})", graph.add("GlobalAveragePool({})", sum));
    graph.expect_same(graph.rounded(graph.add("Mul({}, {})", sum, gate), 0x1p-5, 100),
                      {{"Depthwise", 2}, {"Average", 1}, {"Elementwise", 1}});
  }
}

TEST(Injected, PoolsTakeTheLargestOfNegativeValuesToo) {
  for (const char* window :
       {"kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]", "kernel_shape=[3,2], strides=[2,2], ceil_mode=1",
        "kernel_shape=[2,3], dilations=[2,1]"}) {
    QuantizedGraph graph({2, 21, 10, 13}, 0);
    const std::string x = start_chain(graph, 21);
    graph.expect_same(graph.add("MaxPool<{}>({})", window, x), {{"Maximum", 1}});
    graph.expect_same(graph.add("MaxPool<{}>({})", window, graph.rounded(x, 0x1p-7, 200)), {{"Maximum", 1}});
  }
}

TEST(Injected, NormalisationsMatchOnEveryTail) {
  for (const std::int64_t channels : {5, 16, 39, 200}) {
    QuantizedGraph graph({2, 7, channels}, 0);
    const std::string y = graph.add("MatMul(x, {})", graph.weight({channels, channels}, 1, 127, false));
    graph.expect_same(
        graph.add("LayerNormalization({}, {}, {})", graph.add("Add({}, x)", y),
                  graph.numbers("float", {channels}, 1, 9), graph.numbers("float", {channels}, -9, 9)),
        {{"Product", 1}, {"Normalisation", 1}}, 5e-6);
  }
}

TEST(Injected, AttentionMatchesForEveryCountOfTokens) {
  for (const auto [tokens, heads, size] :
       {std::array<std::int64_t, 3>{1, 2, 8}, {7, 3, 5}, {17, 2, 16}, {70, 2, 72}, {33, 1, 20}}) {
    const std::int64_t width = heads * size;
    QuantizedGraph graph({2, tokens, width}, 0);
    const auto reshaped = [&](const std::string& value, const std::vector<std::int64_t>& shape) {
      return graph.add("Reshape({}, {})", value, graph.constant("int64", {std::ssize(shape)}, shape));
    };
    const auto part = [&](const char* order) {
      const std::string y = graph.add("MatMul(x, {})", graph.weight({width, width}, 1, 40, false));
      return graph.add("Transpose<perm=[{}]>({})", order, reshaped(y, {2, tokens, heads, size}));
    };
    const std::array parts{part("0,2,1,3"), part("0,2,3,1"), part("0,2,1,3")};
    std::string scores =
        graph.add("Div({}, {})", graph.add("MatMul({}, {})", parts[0], parts[1]), graph.number(4));
    if (tokens % 10 != 0)
      scores = graph.add("Add({}, {})", scores, graph.numbers("float", {2, 1, 1, tokens}, -1, 0, 16));
    const std::string mixed = graph.add("MatMul({}, {})", graph.add("Softmax({})", scores), parts[2]);
    graph.expect_same(reshaped(graph.add("Transpose<perm=[0,2,1,3]>({})", mixed), {2, tokens, width}),
                      {{"Product", 3}, {"Attention", 1}}, 1e-5);
  }
}

TEST(Injected, AFloatModelIsLeftAsItIs) {
  QuantizedGraph graph({1, 8, 4, 4}, 0);
  ir::Model model = graph.model(graph.add("Conv(x, {})", graph.numbers("float", {8, 8, 1, 1}, -3, 3)));
  EXPECT_TRUE(engine::inject(model, "the model").empty());
  EXPECT_EQ(test::operators_of(model), (std::vector<std::string>{"Conv", "Identity"}));
}

// A saved model can come from anywhere. The sanitizers see what a missing check would let through.
TEST(Injected, ADamagedNodeIsRefusedOrRunsWithinItsTensors) {
  QuantizedGraph graph({1, 9, 6, 6}, 0);
  const std::string x = graph.rounded(start_chain(graph, 9), 0x1p-6, 110);
  const std::string y =
      graph.add("Conv<pads=[1,1,1,1]>({}, {})", x, graph.weight({9, 9, 3, 3}, 0, 64, false));
  ir::Model whole = graph.model(graph.add("MaxPool<kernel_shape=[2,2]>({})", graph.add("Add({}, {})", y, x)));
  engine::inject(whole, "the model");
  int refused = 0;
  for (int trial = 0; trial < 150; ++trial) {
    ir::Model model = whole;
    model.tidy();
    std::vector<std::int64_t*> numbers;
    for (ir::Node* node : model.nodes()) {
      for (auto& [name, content] : node->attributes) {
        if (node->domain.empty()) continue;
        if (auto* number = std::get_if<std::int64_t>(&content)) numbers.push_back(number);
        if (auto* list = std::get_if<std::vector<std::int64_t>>(&content)) {
          for (std::int64_t& number : *list) numbers.push_back(&number);
        }
      }
    }
    constexpr auto damages = std::to_array<std::int64_t>({-2, -1, 0, 1, 2, 3, 11, 40, std::int64_t{1} << 40});
    *numbers.at(graph.draw(0, static_cast<int>(numbers.size()) - 1)) =
        damages.at(graph.draw(0, damages.size() - 1));
    try {
      test::outputs_of(model, {test::normal({1, 9, 6, 6}, 0)});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

}  // namespace
}  // namespace bitgauge
