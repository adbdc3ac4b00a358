#pragma once

#include <unordered_map>
#include <vector>

#include "ir/model.h"

namespace bitgauge::ir {

/// Copies the nodes of one model into another, with the graphs that they hold.
class GraphCopier {
 public:
  explicit GraphCopier(Model& target) : target_(target) {}
  virtual ~GraphCopier() = default;

  /// Made at the first call. Null gives null.
  Value* copy_of(const Value* value);

 protected:
  /// A new value of the target that stands for `value`, and has no graph yet.
  virtual Value& make_value(const Value& value) = 0;
  /// Called for each node of every graph that is copied.
  virtual void place(const Node& node, Graph& into) = 0;

  std::vector<Value*> copies_of(std::vector<Value*> values);
  std::vector<Graph::Port> copies_of(std::vector<Graph::Port> ports, Graph& into);
  void copy_nodes(const Graph& from, Graph& into);
  /// With no name yet, and with neither attributes nor graphs.
  Node& begin_copy(const Node& node, Graph& into);
  void copy_attributes(const Node& node, Node& copy);

  Model& target_;
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const Graph*, Graph*> graphs_;
};

}  // namespace bitgauge::ir
