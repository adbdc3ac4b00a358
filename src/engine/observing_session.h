#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/session.h"
#include "graph/model.h"
#include "observe/sketch.h"

namespace bitgauge::engine {

/// A model with an observer inside the graph for each of some tensors, so that no activation outlives its
/// use.
class ObservingSession {
 public:
  ObservingSession(const graph::Model& model, std::span<const std::string> tensors,
                   const SessionOptions& options);
  ~ObservingSession();

  /// One call at a time.
  Session::Result run(std::span<const Tensor> inputs);
  /// All that the runs have seen, in the order of `tensors`.
  const std::vector<observe::Sketch>& sketches() const;

 private:
  struct Operator;
  std::unique_ptr<Operator> operator_;  // It must outlive the session.
  Session session_;
};

}  // namespace bitgauge::engine
