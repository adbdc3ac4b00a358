// Running variants of the INT8 model beside the float one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/channel_order.h"
#include "ir/variant_store.h"
#include "pipeline/budget.h"
#include "runtime/session.h"

namespace bitgauge::pipeline {

class Trials {
 public:
  explicit Trials(const BudgetTask& task);

  /// The outputs' noise over their signal, summed, on a few samples. It serves to rank layers.
  double noise(const plan::Options& plan);
  /// The figures that the budget limits, on all of its samples.
  BudgetSummary judge(const plan::Options& plan);
  /// How many variants have been run.
  std::int64_t count() const { return count_; }

 private:
  struct Probe {
    data::Batch batch;
    std::vector<Tensor> expected;
  };

  std::filesystem::path write(const plan::Options& plan);
  runtime::Session open(const std::filesystem::path& path) const;
  runtime::Session open_reference() const;
  double metric(const std::filesystem::path& path) const;

  const BudgetTask& task_;
  ir::VariantStore store_;
  ir::ChannelOrder order_;
  std::vector<Probe> probes_;
  /// The float model's outputs for the first batches that `judge` sees, up to a fixed size. Only for those
  /// beyond does it load and run that model again.
  std::vector<std::vector<Tensor>> kept_;
  std::size_t bytes_seen_ = 0;
  std::optional<double> float_metric_;
  std::int64_t count_ = 0;
};

}  // namespace bitgauge::pipeline
