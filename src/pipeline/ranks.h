// `quantize` across several processes.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "bitgauge/quantize.h"

namespace bitgauge::pipeline {

/// This process's place in a job. A rank that fails simply exits with its message: the launcher then stops
/// the others, and no output exists before every rank has delivered.
class Ranks {
 public:
  using Receive = std::function<void(int rank, std::string_view bytes)>;

  virtual ~Ranks() = default;
  virtual Shard shard() const = 0;
  /// Every rank calls it once, and rank 0 receives the bytes of each. The job's communication ends with it.
  virtual void gather(const std::string& bytes, const Receive& receive, const Progress& progress) = 0;
};

/// Each rank calibrates a shard, and rank 0 does the rest and alone returns a summary.
std::optional<QuantizeSummary> quantize_across(Ranks& ranks, const QuantizeOptions& options);

}  // namespace bitgauge::pipeline
