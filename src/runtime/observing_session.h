#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "observe/channels.h"
#include "observe/sketch.h"
#include "runtime/session.h"
#include "runtime/watch.h"

namespace bitgauge::runtime {

/// What the runs have seen of one tensor, as far as its Watch asked. Padded positions are left out.
struct Observed {
  observe::Sketch sketch;
  observe::ChannelTotals channels;
};

/// A model with observers inside its graph, so that no activation outlives its use.
class ObservingSession {
 public:
  ObservingSession(const ir::Model& model, std::span<const Watch> watches, const SessionOptions& options);
  ~ObservingSession();

  /// One call at a time.
  Session::Result run(std::span<const Tensor> inputs);
  /// Hands over what the runs have seen, in the order of `watches`, and goes on from what `others` held.
  void exchange(std::span<Observed> others);

 private:
  struct Operator;
  std::unique_ptr<Operator> operator_;  // It must outlive the session.
  Session session_;
};

}  // namespace bitgauge::runtime
