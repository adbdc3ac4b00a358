#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace bitgauge::ir {

/// All of a model but its graph.
struct Header {
  std::int64_t ir_version = 7;
  /// The version of each operator set, by its domain. The standard one's is empty.
  std::map<std::string, std::int64_t> opsets;
  std::map<std::string, std::string> metadata;
  /// The protobuf of the other fields, local functions among them.
  std::string carried;
  bool has_functions = false;
  /// The files that it was read from: the model first, then its external data.
  std::vector<std::filesystem::path> files;
};

/// An ONNX model in memory. Copies share their constants' bytes, so a copy costs only the graph. As with a
/// container of pointers, a const Model hands out parts that are not const.
class Model {
 public:
  Model();
  Model(const Model& other);
  Model(Model&& other) noexcept = default;
  Model& operator=(Model&& other) noexcept = default;
  Model& operator=(const Model& other) = delete;
  ~Model() = default;

  Graph& main() const { return *graphs_.front(); }
  /// The main one first.
  std::vector<Graph*> graphs() const;
  /// Those of every graph, in order. The nodes of a nested graph come just before the node that holds it.
  std::vector<Node*> nodes() const;
  /// In the order in which they were made.
  std::vector<Value*> values() const;
  /// Null if there is none of this name.
  Value* find(const std::string& name) const;
  /// The version of the standard operator set, or 0.
  int opset() const;

  /// `wanted`, or that with a number, so that no value or node has it.
  std::string unique_name(const std::string& wanted);
  /// Keeps `unique_name` from giving `name`.
  void reserve_name(const std::string& name) { names_.try_emplace(name); }
  /// `name` must be that of no other value.
  void rename(Value& value, const std::string& name);

  /// With no producer yet. `name` must be that of no other value.
  Value& add_value(Graph* graph, const std::string& name, int type = unknown_type);
  Value& add_constant(const std::string& wanted_name, Constant constant);
  /// With no name yet.
  Node& add_unnamed_node(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs,
                         const std::vector<Value*>& outputs);
  /// A node that gives `output`, and is named after it.
  Node& add_node(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs, Value& output);
  /// The same with a new output, which it returns.
  Value& add(Graph& graph, const std::string& op_type, const std::vector<Value*>& inputs,
             const std::string& wanted_name, std::vector<Attribute> attributes = {});
  /// Makes a new graph the attribute of `owner`.
  Graph& add_graph(Node& owner, const std::string& attribute);
  void add_output(Graph& graph, Value& value, std::string declared = {});

  /// Leaves out the inputs up to `index` that the node lacks. A null `value` leaves this one out too.
  void set_input(Node& node, int index, Value* value);
  void set_output(Node& node, int index, Value* value);
  /// Makes `node` another standard operator with the same outputs.
  void become(Node& node, const std::string& op_type, const std::vector<Value*>& inputs);
  /// For every node that reads `from`. Outputs of graphs stay as they are.
  void replace_uses(Value& from, Value& to);
  /// Gives the producer of `value` a new output in its place, and returns that. `value` then needs a
  /// producer.
  Value& detach(Value& value, const std::string& wanted_name);
  /// Its outputs are left without a producer.
  void remove(Node& node);
  /// Removes `second`, and gives its output to the node that produced `value`, which only it read.
  void absorb(Value& value, Node& second);
  /// Removes `node`, and makes its output a constant.
  void replace_with_constant(Node& node, Constant constant);

  /// Sorts the nodes so that each follows its inputs, and frees whatever no output depends on. Throws for a
  /// cycle.
  void tidy();

  Header header;

 private:
  /// A name that is taken, or once was.
  struct Name {
    Value* value = nullptr;
    /// The last that `unique_name` put after it.
    int number = 0;
  };

  std::vector<std::unique_ptr<Graph>> graphs_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> values_;
  std::unordered_map<std::string, Name> names_;
};

}  // namespace bitgauge::ir
