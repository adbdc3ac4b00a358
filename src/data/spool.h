#pragma once

#include <fstream>
#include <optional>

#include "data/dataset.h"

namespace bitgauge::data {

/// Batches that can be had only once, kept in a temporary file for later passes.
class Spool {
 public:
  Spool();

  void add(const Batch& batch);
  std::int64_t bytes() const { return bytes_; }
  /// The batch at `offset`, which starts at 0 and moves on to the next. Nothing at the end.
  std::optional<Batch> read(std::int64_t& offset);

 private:
  std::fstream file_;
  std::int64_t bytes_ = 0;
};

}  // namespace bitgauge::data
