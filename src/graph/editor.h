#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/constant.h"
#include "graph/document.h"

namespace bitgauge::graph {

/// Look-ups and edits on a model's main graph. What is known of producers and consumers is as of
/// construction, but for the edits made through `absorb` and `replace_with_constant`.
class Editor {
 public:
  explicit Editor(Document& document);

  Document& document() const { return document_; }
  int node_count() const { return graph_.node_size(); }
  onnx::NodeProto& node(int index) const { return *graph_.mutable_node(index); }

  /// A node's index, or -1 for an input or initializer.
  int producer(const std::string& tensor) const;
  /// A node appears once for each time it names the tensor.
  std::span<const int> consumers(const std::string& tensor) const;
  /// Whether it is an output of the model, or is read inside a nested graph.
  bool escapes(const std::string& tensor) const { return escaping_.contains(tensor); }
  /// The one node that reads a tensor which does not escape, or -1.
  int sole_consumer(const std::string& tensor) const;

  const onnx::TensorProto* initializer(const std::string& tensor) const;
  /// Nothing where shape inference could not tell.
  std::optional<DType> dtype(const std::string& tensor) const;
  /// The shape of a float32 initializer.
  std::optional<Dims> constant_shape(const std::string& tensor) const;
  /// The values of an initializer, converted to float32. Throws if there is no such initializer.
  Constant constant(const std::string& tensor) const;
  /// The value of an initializer with one element.
  std::optional<float> scalar(const std::string& tensor) const;

  /// `wanted`, or that with a number, so that no tensor or node in any scope has it.
  std::string unique_name(const std::string& wanted);
  /// Adds an initializer and returns its name.
  std::string add_constant(const std::string& wanted_name, const TensorView& values);
  std::string add_constant(const std::string& wanted_name, const Constant& constant);
  /// Makes the output of node `index` an initializer and removes the node.
  void replace_with_constant(int index, onnx::TensorProto tensor);
  onnx::NodeProto& add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                            const std::string& output);
  /// Removes node `second`, and gives its output to the node that produced `tensor`, which only it read.
  void absorb(const std::string& tensor, int second);

 private:
  Document& document_;
  onnx::GraphProto& graph_;
  std::unordered_map<std::string, int> producers_;
  std::unordered_map<std::string, std::vector<int>> consumers_;
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;
  std::unordered_map<std::string, int> types_;
  std::unordered_set<std::string> escaping_;
  std::unordered_map<std::string, int> names_;  // With the last number that each was given.
};

/// Sorts the nodes so that each follows its inputs, and drops whatever no output depends on.
void tidy(Document& document);

}  // namespace bitgauge::graph
