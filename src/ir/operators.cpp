#include "ir/operators.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace bitgauge::ir {
namespace {

using enum Trait;
using enum WeightShape;

struct Facts {
  std::vector<Trait> traits;
  std::vector<WeightInput> weights;
};
using Table = std::map<std::string_view, Facts>;

// clang-format off
const Table standard{
    {"Abs",                   {{keeps_axes}}},
    {"Add",                   {{keeps_axes}}},
    {"AveragePool",           {{keeps_axes, narrows}}},
    {"BatchNormalization",    {{keeps_axes}}},
    {"Bernoulli",             {{draws_numbers}}},
    {"Cast",                  {{keeps_axes, rearranges}}},
    {"Celu",                  {{keeps_axes}}},
    {"Clip",                  {{keeps_axes, narrows}}},
    {"Concat",                {{keeps_axes}}},
    {"Conv",                  {{convolves}, {{1, kernels}}}},
    {"ConvTranspose",         {{convolves}, {{1, transposed_kernels}}}},
    {"DeformConv",            {{convolves}, {{1, kernels}}}},
    {"DequantizeLinear",      {{keeps_axes}}},
    {"Div",                   {{keeps_axes}}},
    {"Dropout",               {{keeps_axes, draws_numbers}}},
    {"Einsum",                {{}, {{0, rows}, {1, rows}}}},
    {"Elu",                   {{keeps_axes}}},
    {"Erf",                   {{keeps_axes}}},
    {"Exp",                   {{keeps_axes}}},
    {"Expand",                {{rearranges}}},
    {"Flatten",               {{moves_values, rearranges}}},
    {"GRU",                   {{}, {{1, rows}, {2, rows}}}},
    {"Gelu",                  {{keeps_axes}}},
    {"Gemm",                  {{}, {{0, rows}, {1, columns}}}},
    {"GlobalAveragePool",     {{keeps_axes, narrows}}},
    {"GroupNormalization",    {{keeps_axes, normalises}}},
    {"HardSigmoid",           {{keeps_axes}}},
    {"HardSwish",             {{keeps_axes}}},
    {"Identity",              {{keeps_axes, moves_values, rearranges}}},
    {"InstanceNormalization", {{keeps_axes, normalises}}},
    {"LSTM",                  {{}, {{1, rows}, {2, rows}}}},
    {"LayerNormalization",    {{keeps_axes, normalises}}},
    {"LeakyRelu",             {{keeps_axes}}},
    {"Log",                   {{keeps_axes}}},
    {"LogSoftmax",            {{keeps_axes}}},
    {"LpNormalization",       {{keeps_axes, normalises}}},
    {"MatMul",                {{}, {{0, rows}, {1, columns}}}},
    {"Max",                   {{keeps_axes}}},
    {"MaxPool",               {{keeps_axes, moves_values}}},
    {"Min",                   {{keeps_axes}}},
    {"Mish",                  {{keeps_axes}}},
    {"Mul",                   {{keeps_axes}}},
    {"Multinomial",           {{draws_numbers}}},
    {"Neg",                   {{keeps_axes}}},
    {"PRelu",                 {{keeps_axes}}},
    {"Pad",                   {{keeps_axes}}},
    {"Pow",                   {{keeps_axes}}},
    {"QuantizeLinear",        {{keeps_axes}}},
    {"RMSNormalization",      {{keeps_axes, normalises}}},
    {"RNN",                   {{}, {{1, rows}, {2, rows}}}},
    {"RandomNormal",          {{draws_numbers}}},
    {"RandomNormalLike",      {{draws_numbers}}},
    {"RandomUniform",         {{draws_numbers}}},
    {"RandomUniformLike",     {{draws_numbers}}},
    {"ReduceMean",            {{narrows}}},
    {"Relu",                  {{keeps_axes, moves_values}}},
    {"Reshape",               {{moves_values, rearranges}}},
    {"Resize",                {{keeps_axes, moves_values, rearranges}}},
    {"Selu",                  {{keeps_axes}}},
    {"Sigmoid",               {{keeps_axes}}},
    {"Slice",                 {{keeps_axes, moves_values, rearranges}}},
    {"Softmax",               {{keeps_axes}}},
    {"Softplus",              {{keeps_axes}}},
    {"Split",                 {{keeps_axes, moves_values, rearranges}}},
    {"Sqrt",                  {{keeps_axes}}},
    {"Squeeze",               {{moves_values, rearranges}}},
    {"Sub",                   {{keeps_axes}}},
    {"Sum",                   {{keeps_axes}}},
    {"Tanh",                  {{keeps_axes}}},
    {"Transpose",             {{moves_values, rearranges}}},
    {"Unsqueeze",             {{moves_values, rearranges}}},
    {"Where",                 {{keeps_axes}}},
};

const Table microsoft{
    {"Attention",                  {{}, {{1, columns}}}},
    {"DecoderAttention",           {{}, {{2, columns}, {3, columns}}}},
    {"DecoderMaskedSelfAttention", {{}, {{1, columns}}}},
    {"EmbedLayerNormalization",    {{}, {{2, rows}, {3, rows}, {4, rows}}}},
    {"FusedConv",                  {{convolves}, {{1, kernels}}}},
    {"FusedGemm",                  {{}, {{0, rows}, {1, columns}}}},
    {"FusedMatMul",                {{}, {{0, rows}, {1, columns}}}},
    {"GemmFastGelu",               {{}, {{1, columns}}}},
    {"LongformerAttention",        {{}, {{1, columns}, {4, columns}}}},
    {"PackedAttention",            {{}, {{1, columns}}}},
};
// clang-format on

const Facts& facts_of(const Node& node) {
  static const Facts none;
  if (!node.domain.empty() && node.domain != microsoft_domain) return none;
  const Table& table = node.domain.empty() ? standard : microsoft;
  const auto found = table.find(node.op_type);
  return found == table.end() ? none : found->second;
}

bool keeps_values_in_this_form(const Node& node) {
  if (std::ranges::count(node.outputs, nullptr) > 0 || node.input(0) == nullptr) return false;
  if (node.is("MaxPool")) return node.outputs.size() == 1;
  return !node.is("Resize") ||
         (node.text("mode", "nearest") == "nearest" && node.number("extrapolation_value", 0) == 0);
}

}  // namespace

bool has(const Node& node, Trait trait) {
  if (trait == narrows && has(node, moves_values)) return true;
  if (std::ranges::count(facts_of(node).traits, trait) == 0) return false;
  return (trait != moves_values && trait != rearranges) || keeps_values_in_this_form(node);
}

std::vector<WeightInput> weight_inputs(const Node& node) {
  std::vector<WeightInput> inputs = facts_of(node).weights;
  for (auto& [input, shape] : inputs) {
    if (node.integer(input == 0 ? "transA" : "transB", 0) != 0) shape = shape == rows ? columns : rows;
  }
  return inputs;
}

}  // namespace bitgauge::ir
