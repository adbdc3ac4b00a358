#include "graph/inspect/parts.h"

#include <charconv>

#include "core/fail.h"
#include "graph/activations.h"
#include "graph/channel_order.h"
#include "graph/inspect/rename.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

constexpr char tag_mark = '#';

/// A node that quantizing added, such as a QuantizeLinear, works for the first part that reads its result.
std::vector<std::size_t> parts_of_nodes(const onnx::GraphProto& graph, const Parts& parts) {
  std::vector<std::size_t> result(graph.node_size(), parts.list.size());
  std::unordered_map<std::string_view, std::size_t> read_by;
  for (int index = graph.node_size() - 1; index >= 0; --index) {
    const onnx::NodeProto& node = graph.node(index);
    for (const std::string& output : node.output()) {
      if (const auto own = parts.of_tensor.find(output); own != parts.of_tensor.end()) {
        result[index] = own->second;
      } else if (const auto reader = read_by.find(output); reader != read_by.end()) {
        result[index] = reader->second;
      }
    }
    for (const std::string& input : node.input()) {
      if (!input.empty()) read_by[input] = result[index];
    }
  }
  return result;
}

std::vector<float> floors_of(const Editor& editor, const Calibration& calibration,
                             const std::string& tensor) {
  if (const std::optional<float> floor = activation_floor(editor, tensor)) return {*floor};
  const auto found = calibration.channel_floors.find(tensor);
  return found == calibration.channel_floors.end() ? std::vector<float>() : found->second;
}

}  // namespace

Parts::Parts(Model& model, const Plan& plan, const Calibration& calibration) {
  const Editor editor(model.document());
  const onnx::GraphProto& graph = model.document().proto.graph();
  std::vector<const Step*> step_of(graph.node_size());
  for (const Step& step : plan.steps) {
    step_of[step.node] = &step;
    if (step.bias) step_of[step.bias->node] = &step;
    if (step.clamp) step_of[step.clamp->node] = &step;
  }
  const ChannelOrder order(model);
  std::unordered_map<int, std::size_t> part_of_leader;
  for (int index = 0; index < graph.node_size(); ++index) {
    const Step* const step = step_of[index];
    const int leader = step != nullptr ? step->node : index;
    const auto [entry, is_new] = part_of_leader.try_emplace(leader, list.size());
    if (is_new) {
      const bool rounds = step != nullptr && step->kind != Step::Kind::movement;
      const std::string result = rounds ? step->results[0] : "";
      list.push_back({graph.node(leader).name(), graph.node(leader).op_type(), result, order.is_first(result),
                      rounds ? floors_of(editor, calibration, result) : std::vector<float>()});
    }
    for (const std::string& output : graph.node(index).output()) {
      if (!output.empty()) of_tensor[output] = entry->second;
    }
  }
}

void write_tagged(const std::filesystem::path& model, const Parts& parts,
                  const std::filesystem::path& tagged) {
  onnx::ModelProto proto = read_proto(model);
  onnx::GraphProto& graph = *proto.mutable_graph();
  const std::vector<std::size_t> part_of = parts_of_nodes(graph, parts);

  // None of the old names is kept, so none can pass for a tag.
  std::int64_t serial = 0;
  std::unordered_map<std::string, std::string> names;
  for (int index = 0; index < graph.node_size(); ++index) {
    const auto fresh = [&] { return fmt::format("{}{}.{}", tag_mark, part_of[index], serial++); };
    onnx::NodeProto& node = *graph.mutable_node(index);
    node.set_name(fresh());
    for (const std::string& output : node.output()) names[output] = fresh();
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      for_each_graph(*attribute.mutable_g(), [&](onnx::GraphProto& nested) {
        for (onnx::NodeProto& inner : *nested.mutable_node()) inner.set_name(fresh());
      });
    }
  }
  rename_tensors(graph, [&](const std::string& name) {
    return names.try_emplace(name, fmt::format("tensor{}", serial++)).first->second;
  });
  write_proto(proto, tagged);
}

std::optional<std::size_t> tag_in(std::string_view kernel) {
  const std::size_t mark = kernel.find(tag_mark);
  std::size_t part = 0;
  if (mark == std::string_view::npos ||
      std::from_chars(kernel.begin() + mark + 1, kernel.end(), part).ec != std::errc())
    return std::nullopt;
  return part;
}

}  // namespace bitgauge::graph
