// Taking all samples through a model side by side, a few nodes at a time: once with its float weights, and
// once with those that have been rounded so far.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "bitgauge/executor.h"
#include "blocks/shelf.h"
#include "ir/model.h"

namespace bitgauge::blocks {

/// One value in both streams. They share an item until something that was rounded comes between.
struct Pair {
  Shelf::Item exact;
  Shelf::Item rounded;
};

/// The values of one run that are still needed.
using Run = std::unordered_map<const ir::Value*, Pair>;

class Streams {
 public:
  /// The values that the caller wants to see before a node runs.
  using Stops = std::map<const ir::Node*, std::vector<const ir::Value*>>;
  using Visit = std::function<void(const ir::Node& node, std::span<Run* const> runs)>;

  /// The model is tidy. It, the shelf and the executor must outlive this object.
  Streams(const ir::Model& model, Stops stops, Shelf& shelf, const Executor& executor);

  /// Calls `visit` at each stop that is still there, with the runs that come to it. Only an If is entered, so
  /// the stops within a Loop or a Scan are passed by. The walk ends where a sequence or a string would have
  /// to be kept. `poll` is called between short pieces of work.
  void walk(std::span<Run> runs, Visit visit, std::function<void()> poll);

  /// These two are for `visit`. `weight` makes a constant's new value when that is needed.
  void replace(const ir::Value& constant, std::function<ir::Constant()> weight);
  void drop_stop(const ir::Node& node) { stops_.erase(&node); }

 private:
  void find_last_uses();
  bool is_needed(const ir::Value* value, int position) const;
  void walk(const ir::Graph& graph, std::span<Run* const> runs);
  void branch(const ir::Node& choice, std::span<Run* const> runs);
  void advance(std::vector<const ir::Node*>& nodes, int position, std::span<Run* const> runs);

  const ir::Model& model_;
  Stops stops_;
  Shelf& shelf_;
  const Executor& executor_;
  Visit visit_;
  std::function<void()> poll_;
  /// The Ifs that have a stop inside, each with the position of the first node there.
  std::unordered_map<const ir::Node*, int> entered_;
  /// The position of the last node that needs each value on the way to a stop.
  std::unordered_map<const ir::Value*, int> last_uses_;
  std::map<std::string, std::function<ir::Constant()>> replaced_;
};

}  // namespace bitgauge::blocks
