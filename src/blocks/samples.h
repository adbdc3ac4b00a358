// The samples that guide the rounding, as runs of the model.
#pragma once

#include <functional>
#include <optional>

#include "calibrate/pass.h"
#include "data/driver.h"
#include "ir/model.h"
#include "runtime/session.h"

namespace bitgauge::blocks {

class Samples {
 public:
  /// With `holds_out`, some batches are left for the check. The model and the pass's dataset must outlive
  /// this object.
  Samples(const ir::Model& model, calibration::Pass pass, bool holds_out, const Progress& progress);

  const data::Driver* driver() const { return pass_.dataset.driver(); }
  /// Gives `body` each batch, with the float model's choices if it makes any, until they hold `enough`
  /// samples.
  void for_each_batch(std::int64_t enough, const std::function<void(data::Batch&)>& body);
  /// Gives `body` the inputs of each run that the batches take. Returns how many samples those held.
  std::int64_t for_each_run(const std::function<void(std::span<const Tensor>)>& body);

 private:
  /// Loads the model at the first call. Most never need it.
  std::vector<Tensor> run(std::span<const Tensor> inputs);

  const ir::Model& model_;
  calibration::Pass pass_;
  bool holds_out_;
  const Progress& progress_;
  std::optional<runtime::Session> session_;
};

}  // namespace bitgauge::blocks
