#include "graph/editor.h"

#include <cstring>
#include <utility>

#include "core/dispatch.h"

namespace bitgauge::graph {
namespace {

template <class Map>
auto value_or(const Map& map, const std::string& key, typename Map::mapped_type otherwise) {
  const auto found = map.find(key);
  return found == map.end() ? otherwise : found->second;
}

Dims shape_of(const onnx::TensorProto& tensor) {
  return Dims({tensor.dims().data(), static_cast<std::size_t>(tensor.dims_size())});
}

template <class T>
void append_values(const onnx::TensorProto& tensor, std::string_view bytes, std::vector<float>& values) {
  values.resize(bytes.size() / sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    T value;
    std::memcpy(&value, bytes.data() + i * sizeof(T), sizeof(T));
    values[i] = static_cast<float>(value);
  }
  if (!bytes.empty()) return;
  // Otherwise they are in the list for their type. Runtimes take the low bits of an entry that is too wide.
  const auto append = [&](const auto& list) { values.insert(values.end(), list.begin(), list.end()); };
  append(tensor.float_data());
  append(tensor.double_data());
  append(tensor.int64_data());
  append(tensor.uint64_data());
  for (const int bits : tensor.int32_data()) {
    if constexpr (std::is_class_v<T>) {
      values.push_back(float{std::bit_cast<T>(static_cast<std::uint16_t>(bits))});
    } else {
      values.push_back(static_cast<float>(static_cast<T>(bits)));
    }
  }
}

}  // namespace

Editor::Editor(Document& document) : document_(document), graph_(*document.proto.mutable_graph()) {
  for (int index = 0; index < node_count(); ++index) {
    for (const std::string& input : node(index).input()) consumers_[input].push_back(index);
    for (const std::string& output : node(index).output()) producers_[output] = index;
    for (std::string& name : captured_by(node(index))) escaping_.insert(std::move(name));
  }
  producers_.erase("");
  for (const auto& output : graph_.output()) escaping_.insert(output.name());
  for (const auto* list : {&graph_.input(), &graph_.output(), &graph_.value_info()}) {
    for (const auto& value : *list) types_[value.name()] = value.type().tensor_type().elem_type();
  }
  for (const onnx::TensorProto& tensor : graph_.initializer()) initializers_[tensor.name()] = &tensor;

  for_each_graph(graph_, [&](const onnx::GraphProto& graph) {
    for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
      for (const auto& value : *list) names_.try_emplace(value.name());
    }
    for (const auto& tensor : graph.initializer()) names_.try_emplace(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) names_.try_emplace(tensor.values().name());
    for (const auto& each : graph.node()) {
      names_.try_emplace(each.name());
      for (const std::string& output : each.output()) names_.try_emplace(output);
    }
  });
}

int Editor::producer(const std::string& tensor) const { return value_or(producers_, tensor, -1); }

std::span<const int> Editor::consumers(const std::string& tensor) const {
  const auto found = consumers_.find(tensor);
  return found == consumers_.end() ? std::span<const int>() : found->second;
}

int Editor::sole_consumer(const std::string& tensor) const {
  return consumers(tensor).size() == 1 && !escapes(tensor) ? consumers(tensor)[0] : -1;
}

const onnx::TensorProto* Editor::initializer(const std::string& tensor) const {
  return value_or(initializers_, tensor, nullptr);
}

std::optional<DType> Editor::dtype(const std::string& tensor) const {
  const onnx::TensorProto* stored = initializer(tensor);
  return dtype_of(stored != nullptr ? stored->data_type() : value_or(types_, tensor, 0));
}

std::optional<Dims> Editor::constant_shape(const std::string& tensor) const {
  const onnx::TensorProto* stored = initializer(tensor);
  if (stored == nullptr || stored->data_type() != onnx::TensorProto::FLOAT) return std::nullopt;
  return shape_of(*stored);
}

Constant Editor::constant(const std::string& tensor) const {
  const onnx::TensorProto* stored = initializer(tensor);
  const std::optional<DType> type = dtype(tensor);
  if (stored == nullptr || !type) fail("{} is not a constant of numbers", quote(tensor));
  Constant result{shape_of(*stored)};
  dispatch_any(*type, [&]<class T>(std::type_identity<T>) {
    append_values<T>(*stored, document_.bytes_of(*stored), result.values);
  });
  return result;
}

std::optional<float> Editor::scalar(const std::string& tensor) const {
  const onnx::TensorProto* stored = initializer(tensor);
  if (stored == nullptr || !dtype(tensor) || element_count(shape_of(*stored)) != 1) return std::nullopt;
  return constant(tensor).values[0];
}

std::string Editor::unique_name(const std::string& wanted) {
  std::string name = wanted;
  while (!names_.try_emplace(name).second) name = fmt::format("{}_{}", wanted, ++names_[wanted]);
  return name;
}

std::string Editor::add_constant(const std::string& wanted_name, const TensorView& values) {
  onnx::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(unique_name(wanted_name));
  tensor.set_data_type(onnx_type_of(values.dtype));
  tensor.mutable_dims()->Assign(values.shape.begin(), values.shape.end());
  document_.set_bytes(
      tensor, std::string(std::string_view(values.as<char>(), values.size() * size_of(values.dtype))));
  initializers_[tensor.name()] = &tensor;
  return tensor.name();
}

std::string Editor::add_constant(const std::string& wanted_name, const Constant& constant) {
  return add_constant(wanted_name, TensorView(constant.values.data(), DType::float32, constant.shape));
}

void Editor::replace_with_constant(int index, onnx::TensorProto tensor) {
  tensor.set_name(node(index).output(0));
  onnx::TensorProto& added = *graph_.add_initializer();
  added = std::move(tensor);
  initializers_[added.name()] = &added;
  producers_.erase(added.name());
  node(index).Clear();
}

onnx::NodeProto& Editor::add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                                  const std::string& output) {
  onnx::NodeProto& added = *graph_.add_node();
  added.set_op_type(op_type);
  added.set_name(unique_name(fmt::format("{}_{}", output, op_type)));
  for (const std::string& input : inputs) added.add_input(input);
  added.add_output(output);
  return added;
}

void Editor::absorb(const std::string& tensor, int second) {
  const int first = producer(tensor);
  const std::string result = node(second).output(0);
  *std::ranges::find(*node(first).mutable_output(), tensor) = result;
  producers_[result] = first;
  node(second).Clear();
}

}  // namespace bitgauge::graph
