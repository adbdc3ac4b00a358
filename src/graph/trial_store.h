#pragma once

#include <filesystem>
#include <map>

#include "core/scratch_folder.h"
#include "graph/model.h"

namespace bitgauge::graph {

/// Puts many variants of one model on disk, one after the other, and writes the weights that they share once.
class TrialStore {
 public:
  explicit TrialStore(Model base);

  /// Returns the path of a rewritten copy of the base model. It replaces the one before.
  std::filesystem::path save(const Model& variant) const;

 private:
  Model base_;  // It keeps alive the weights whose addresses are the keys below.
  ScratchFolder folder_;
  std::map<const void*, std::int64_t> offsets_;
};

}  // namespace bitgauge::graph
