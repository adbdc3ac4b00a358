#include "blocks/shelf.h"

#include <cerrno>
#include <fstream>

#include "core/fail.h"
#include "core/temporary_folder.h"

namespace bitgauge::blocks {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_bytes_in_memory = std::size_t{512} << 20;
/// A file costs more than so few bytes.
constexpr std::size_t smallest_file = 16 << 10;

}  // namespace

fs::path Shelf::write(std::string_view bytes) {
  fs::path path = folder_.path() / std::to_string(files_++);
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) {
    const std::error_code cause(errno, std::generic_category());
    std::uintmax_t needed = bytes.size();
    std::error_code unknown;
    for (const auto& entry : fs::directory_iterator(folder_.path(), unknown))
      needed += entry.file_size(unknown);
    fail_for_temporary_room("keep the layers' inputs", static_cast<std::int64_t>(needed), cause);
  }
  return path;
}

Shelf::Item Shelf::put(Tensor tensor) {
  const std::size_t size = tensor.bytes().size();
  if (size < smallest_file || bytes_in_memory_ + size <= most_bytes_in_memory) {
    bytes_in_memory_ += size;
    std::shared_ptr<const Tensor> held(new Tensor(std::move(tensor)), [this, size](const Tensor* done) {
      bytes_in_memory_ -= size;
      delete done;
    });
    return std::make_shared<Item::element_type>([kept = std::move(held)] { return kept; });
  }
  const std::shared_ptr<const fs::path> path(new fs::path(write({tensor.view().as<char>(), size})),
                                             [](const fs::path* done) {
                                               std::error_code ignored;
                                               fs::remove(*done, ignored);
                                               delete done;
                                             });
  return std::make_shared<Item::element_type>([path, dtype = tensor.dtype(), shape = tensor.shape()] {
    auto read = std::make_shared<Tensor>(dtype, shape);
    if (!std::ifstream(*path, std::ios::binary).read(read->view().as<char>(), std::ssize(read->bytes())))
      fail("the temporary file {} has been removed or cut short", quote(path->string()));
    return read;
  });
}

// A mapping keeps its file's content, even once that has no name.
std::shared_ptr<const ir::Blob> Shelf::keep(std::string_view bytes) {
  return std::make_shared<const ir::Blob>(write(bytes), 0, bytes.size());
}

}  // namespace bitgauge::blocks
