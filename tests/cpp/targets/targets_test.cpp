// Recipes carried out on graphs of a few nodes.
#include <gmock/gmock.h>

#include "passes/prepare.h"
#include "runtime/real_graph.h"
#include "support/errors.h"
#include "support/models.h"
#include "targets/apply.h"

namespace bitgauge::targets {
namespace {

using namespace test;
using recipe::Recipe;
using recipe::Rung;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

/// Its input `x` has `shape`, and each of `weights` is drawn at random.
struct Subject {
  Subject(const Dims& shape, const std::map<std::string, Dims>& weights, const std::string& nodes)
      : input(normal(shape, 0)) {
    std::string inputs;
    for (const auto& [name, ignored] : weights) inputs += ", float[] " + name;
    model = model_of(fmt::format("g (float[] x{}) => (float[] y) {{ {} }}", inputs, nodes));
    for (unsigned seed = 1; const auto& [name, its_shape] : weights) {
      model.replace_uses(*model.find(name),
                         model.add_constant(name, ir::Constant::of(normal(its_shape, seed++, 0.3F))));
    }
    model.main().inputs.resize(1);
    passes::prepare(model);
  }

  ir::Model written(const Recipe& recipe) const {
    Rescaled rescaled(model, recipe);
    write(rescaled.model, lay_out(rescaled, recipe), recipe.target);
    return std::move(rescaled.model);
  }

  double error_of(const ir::Model& other) const {
    return relative_error(outputs_of(model, {input}), outputs_of(other, {input}));
  }

  Floats input;
  ir::Model model;
};

Recipe one_layer(Rung rung, bitgauge::Target target = bitgauge::Target::portable) {
  return {.target = target,
          .layers = {{.name = "layer", .rung = rung}},
          .ranges = {{"x", {-4, 4}}, {"y", {-8, 8}}}};
}

std::int64_t values_stored_as(const ir::Model& model, DType dtype) {
  std::int64_t count = 0;
  for (const ir::Value* value : model.values())
    count += value->constant && value->dtype() == dtype ? element_count(value->constant->shape) : 0;
  return count;
}

struct Form {
  const char* name;
  Dims input;
  std::map<std::string, Dims> weights;
  const char* call;
  /// The best that the CPU has for it. It has all those below too, but for `dynamic_ranges` in a Conv.
  Rung highest;
};

class EveryLayer : public testing::TestWithParam<Form> {};

TEST_P(EveryLayer, RunsAsEachOfItsRungsSays) {
  const Form& form = GetParam();
  const Subject subject(form.input, form.weights, fmt::format("[layer] y = {}", form.call));
  for (const Rung rung : {Rung::static_ranges, Rung::dynamic_ranges, Rung::weights}) {
    SCOPED_TRACE(word_for(rung));
    if (rung < form.highest || (rung == Rung::dynamic_ranges && subject.model.nodes()[0]->is("Conv"))) {
      EXPECT_THAT([&] { subject.written(one_layer(rung)); },
                  throws<recipe::Mismatch>("layer \"layer\" cannot have the format"));
      continue;
    }
    const ir::Model model = subject.written(one_layer(rung));
    EXPECT_EQ(runtime::read_back(model, "it").at("layer"), rung != Rung::weights);
    EXPECT_GE(values_stored_as(model, DType::int8), values_stored_as(subject.model, DType::float32));
    EXPECT_THAT(subject.error_of(model), testing::AllOf(testing::Gt(1e-4), testing::Lt(0.03)));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Cpu, EveryLayer,
    testing::Values(Form{"conv", {1, 8, 4, 4}, {{"w", {8, 8, 1, 1}}}, "Conv(x, w)", Rung::static_ranges},
                    Form{"gemm", {5, 8}, {{"w", {6, 8}}}, "Gemm<transB = 1>(x, w)", Rung::static_ranges},
                    Form{"matrix", {2, 5, 8}, {{"w", {8, 6}}}, "MatMul(x, w)", Rung::static_ranges},
                    Form{"stack", {3, 5, 8}, {{"w", {3, 8, 6}}}, "MatMul(x, w)", Rung::dynamic_ranges},
                    Form{"vector_by_stack", {8}, {{"w", {3, 8, 6}}}, "MatMul(x, w)", Rung::dynamic_ranges},
                    Form{"vector", {5, 8}, {{"w", {8}}}, "MatMul(x, w)", Rung::dynamic_ranges},
                    Form{"left", {2, 8, 5}, {{"w", {6, 8}}}, "MatMul(w, x)", Rung::dynamic_ranges},
                    Form{"left_of_vector", {8}, {{"w", {3, 6, 8}}}, "MatMul(w, x)", Rung::dynamic_ranges},
                    Form{"lstm",
                         {5, 1, 8},
                         {{"w", {2, 16, 8}}, {"r", {2, 16, 4}}},
                         R"(LSTM<hidden_size = 4, direction = "bidirectional">(x, w, r))",
                         Rung::dynamic_ranges},
                    Form{"gru",
                         {5, 1, 8},
                         {{"w", {1, 12, 8}}, {"r", {1, 12, 4}}},
                         "GRU<hidden_size = 4>(x, w, r)",
                         Rung::weights},
                    Form{"transposed",
                         {1, 8, 3, 3},
                         {{"w", {8, 3, 2, 2}}},
                         "ConvTranspose<group = 2>(x, w)",
                         Rung::weights}),
    [](const auto& info) { return info.param.name; });

const Subject& two_convs() {
  static const Subject subject({1, 8, 4, 4}, {{"w", {8, 8, 1, 1}}},
                               "[layer] a = Conv(x, w)  r = Relu(a)  [next] y = Conv(r, w)");
  return subject;
}

TEST(Cpu, AFloatLayerBetweenIntegersStaysFloat) {
  const Subject subject({1, 8, 4, 4}, {{"w", {8, 8, 1, 1}}, {"v", {8, 8, 1, 1}}},
                        "[layer] a = Conv(x, w)  [middle] b = Conv(a, v)  [last] y = Conv(b, w)");
  Recipe recipe = one_layer(Rung::static_ranges);
  recipe.layers.push_back({.name = "last", .rung = Rung::static_ranges});
  recipe.ranges["a"] = recipe.ranges["b"] = {-4, 4};
  const runtime::RealArithmetic real = runtime::read_back(subject.written(recipe), "it");
  EXPECT_THAT((std::array{real.at("layer"), real.at("middle"), real.at("last")}),
              ElementsAre(true, false, true));
}

TEST(Cpu, RoundingTakesThePlaceOfARelu) {
  Recipe recipe = one_layer(Rung::static_ranges);
  recipe.ranges["r"] = {0, 4};
  EXPECT_THAT(operators_of(two_convs().written(recipe)), Not(Contains("Relu")));
  recipe.ranges["r"] = {-4, 4};
  const ir::Model model = two_convs().written(recipe);
  EXPECT_THAT(operators_of(model), Contains("Relu"));
  EXPECT_LT(two_convs().error_of(model), 0.05);
}

TEST(Cpu, LayersOnTwoRungsShareOneSetOfIntegers) {
  Recipe recipe = one_layer(Rung::static_ranges);
  recipe.layers.push_back({.name = "next", .rung = Rung::weights});
  recipe.ranges["r"] = {0, 4};
  const ir::Model model = two_convs().written(recipe);
  EXPECT_LT(values_stored_as(model, DType::int8), 2 * 64);
  EXPECT_LT(values_stored_as(model, DType::float32), 64);
}

TEST(Cpu, OnlyThePortableTargetKeepsSumsFromSaturating) {
  const Subject subject({5, 8}, {{"w", {8, 6}}}, "[layer] y = MatMul(x, w)");
  const auto largest = [&](bitgauge::Target target) {
    const ir::Model model = subject.written(one_layer(Rung::static_ranges, target));
    return std::ranges::max(
        node_named(model, "layer").parent(1)->input(0)->constant.value_or(ir::Constant{}).integers());
  };
  EXPECT_EQ(largest(bitgauge::Target::portable), 64);
  EXPECT_EQ(largest(bitgauge::Target::vnni), 127);
}

TEST(TensorRt, RoundsOnlyTheInputsOfALayerAndAroundZero) {
  const ir::Model model = two_convs().written(one_layer(Rung::static_ranges, bitgauge::Target::tensorrt));
  const ir::Node layer = node_named(model, "layer");
  EXPECT_EQ(layer.parent(0)->input(2)->dtype(), DType::int8);
  EXPECT_EQ(layer.parent(0)->input(2)->scalar(), 0);
  EXPECT_TRUE(layer.output()->sole_reader()->is("Relu"));
  EXPECT_THAT([] { two_convs().written(one_layer(Rung::dynamic_ranges, bitgauge::Target::tensorrt)); },
              throws<recipe::Mismatch>("TensorRT has no dynamic ranges"));
}

}  // namespace
}  // namespace bitgauge::targets
