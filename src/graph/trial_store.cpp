#include "graph/trial_store.h"

#include <cerrno>
#include <fstream>
#include <utility>

#include "graph/external_data.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

constexpr const char* shared_name = "shared.data";
constexpr const char* own_name = "own.data";

class DataFile {
 public:
  /// An earlier file is unlinked and not overwritten, since a session may still have it mapped.
  explicit DataFile(std::filesystem::path path) : path_(std::move(path)) {
    std::filesystem::remove(path_);
    file_.open(path_, std::ios::binary);
  }

  /// Returns the offset, which is aligned so that the runtime can map the bytes.
  std::int64_t append(const Blob& blob) {
    constexpr std::int64_t alignment = 4096;
    blob.write_to(file_.seekp(end_));
    if (!file_.flush()) throw WriteError(path_, {errno, std::generic_category()});
    return std::exchange(end_, end_ + (std::ssize(blob.bytes()) + alignment - 1) / alignment * alignment);
  }

 private:
  std::filesystem::path path_;
  std::ofstream file_;
  std::int64_t end_ = 0;
};

}  // namespace

TrialStore::TrialStore(Model base) : base_(std::move(base)) {
  DataFile file(folder_.path() / shared_name);
  for (const auto& blob : base_.document().blobs) {
    if (blob) offsets_[blob.get()] = file.append(*blob);
  }
}

std::filesystem::path TrialStore::save(const Model& variant) const {
  const Document& document = variant.document();
  onnx::ModelProto proto = document.proto;
  DataFile own(folder_.path() / own_name);
  for_each_tensor(proto, [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    const Blob& blob = document.blob_of(tensor);
    const auto shared = offsets_.find(&blob);
    if (shared == offsets_.end()) {
      point_at(tensor, own_name, own.append(blob), blob.bytes().size());
    } else {
      point_at(tensor, shared_name, shared->second, blob.bytes().size());
    }
  });
  std::filesystem::path path = folder_.path() / "trial.onnx";
  write_proto(proto, path);
  return path;
}

}  // namespace bitgauge::graph
