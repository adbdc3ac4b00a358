#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "core/scratch_folder.h"
#include "ir/model.h"

namespace bitgauge::ir {

/// Puts many variants of one model on disk, one after the other, and writes the weights that they share once.
class VariantStore {
 public:
  explicit VariantStore(const Model& base);

  /// Returns the path of a rewritten copy of the base model. It replaces the one before.
  std::filesystem::path save(const Model& variant) const;

 private:
  ScratchFolder folder_;
  std::map<std::shared_ptr<const Blob>, std::int64_t> offsets_;
};

}  // namespace bitgauge::ir
