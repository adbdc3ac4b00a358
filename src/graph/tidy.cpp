#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/fail.h"
#include "graph/editor.h"

namespace bitgauge::graph {
namespace {

/// The nodes that the outputs need, each after its inputs, and otherwise in the order they had.
std::vector<int> needed_in_order(onnx::GraphProto& graph, std::unordered_set<std::string>& read) {
  std::unordered_map<std::string_view, int> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& output : graph.node(index).output()) {
      if (!output.empty() && !producers.emplace(output, index).second)
        fail("two nodes produce {}", quote(output));
    }
  }

  // A node that nothing needs is never visited, and has no list.
  std::vector<std::optional<std::vector<int>>> parents(graph.node_size());
  std::vector<int> pending;
  const auto need = [&](const std::string& tensor, std::vector<int>& list) {
    read.insert(tensor);
    if (const auto found = producers.find(tensor); found != producers.end()) list.push_back(found->second);
  };
  for (const auto& output : graph.output()) need(output.name(), pending);
  while (!pending.empty()) {
    const int index = pending.back();
    pending.pop_back();
    if (parents[index]) continue;
    std::vector<int>& list = parents[index].emplace();
    for (const std::string& input : graph.node(index).input()) need(input, list);
    for (const std::string& input : captured_by(*graph.mutable_node(index))) need(input, list);
    pending.insert(pending.end(), list.begin(), list.end());
  }

  enum class State { waiting, open, placed };
  std::vector<State> states(graph.node_size());
  std::vector<int> order;
  for (int start = 0; start < graph.node_size(); ++start) {
    if (parents[start]) pending.push_back(start);
    while (!pending.empty()) {
      const int index = pending.back();
      if (states[index] != State::waiting) {
        if (std::exchange(states[index], State::placed) == State::open) order.push_back(index);
        pending.pop_back();
        continue;
      }
      states[index] = State::open;
      for (const int parent : parents[index].value_or(std::vector<int>())) {
        if (states[parent] == State::open)
          fail("node {} depends on itself", quote(graph.node(parent).name()));
        pending.push_back(parent);
      }
    }
  }
  return order;
}

}  // namespace

void tidy(Document& document) {
  onnx::GraphProto& graph = *document.proto.mutable_graph();
  std::unordered_set<std::string> read;
  google::protobuf::RepeatedPtrField<onnx::NodeProto> sorted;
  for (const int index : needed_in_order(graph, read)) sorted.Add(std::move(*graph.mutable_node(index)));
  graph.mutable_node()->Swap(&sorted);

  const auto unread = [&](const auto& named) { return !read.contains(named.name()); };
  erase_where(graph.mutable_initializer(), unread);
  erase_where(graph.mutable_value_info(), unread);
  std::erase_if(document.learned_activations, [&](const auto& entry) { return !read.contains(entry.first); });

  decltype(document.blobs) blobs(document.blobs.size());
  for_each_tensor(document.proto, [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    const std::size_t index = std::stoul(tensor.external_data(0).value());
    blobs.at(index) = document.blobs.at(index);
  });
  document.blobs = std::move(blobs);
}

}  // namespace bitgauge::graph
