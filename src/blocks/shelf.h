// Keeping more than memory should hold.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "bitgauge/tensor.h"
#include "core/scratch_folder.h"
#include "ir/blob.h"

namespace bitgauge::blocks {

/// Beyond a fixed size, what it is given goes to temporary files. Several threads may use it at once.
class Shelf {
 public:
  /// Gives the tensor at each call. It must not outlive the shelf.
  using Item = std::shared_ptr<const std::function<std::shared_ptr<const Tensor>()>>;

  Item put(Tensor tensor);
  /// This may outlive the shelf.
  std::shared_ptr<const ir::Blob> keep(std::string_view bytes);

 private:
  std::filesystem::path write(std::string_view bytes);

  ScratchFolder folder_;
  std::atomic<std::size_t> files_ = 0;
  std::atomic<std::size_t> bytes_in_memory_ = 0;
};

}  // namespace bitgauge::blocks
