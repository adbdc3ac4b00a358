#include "graph/trial_store.h"

#include <utility>

#include "graph/external_data.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

constexpr const char* shared_name = "shared.data";
constexpr const char* own_name = "own.data";

}  // namespace

TrialStore::TrialStore(Model base) : base_(std::move(base)) {
  ExternalWriter file(folder_.path() / shared_name);
  for (const auto& blob : base_.document().blobs) {
    if (blob) offsets_[blob.get()] = file.append(*blob);
  }
  file.finish();
}

std::filesystem::path TrialStore::save(const Model& variant) const {
  const Document& document = variant.document();
  onnx::ModelProto proto = document.proto;
  // The earlier file is unlinked and not overwritten, since a session may still have it mapped.
  std::filesystem::remove(folder_.path() / own_name);
  ExternalWriter own(folder_.path() / own_name);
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
  own.finish();
  std::filesystem::path path = folder_.path() / "trial.onnx";
  write_proto(proto, path);
  return path;
}

}  // namespace bitgauge::graph
