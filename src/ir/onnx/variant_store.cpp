#include "ir/variant_store.h"

#include "core/temporary_folder.h"
#include "ir/files.h"
#include "ir/onnx/external_data.h"
#include "ir/onnx/model_file.h"
#include "ir/onnx/translate.h"

namespace bitgauge::ir {
namespace {

constexpr const char* shared_name = "shared.data";
constexpr const char* own_name = "own.data";
constexpr const char* job = "keep the trials of the search";

}  // namespace

VariantStore::VariantStore(const Model& base) try {
  wire::ExternalWriter file(folder_.path() / shared_name);
  for (const auto& blob : wire::to_document(base).blobs) offsets_[blob] = file.append(*blob);
  file.finish();
} catch (const WriteError& error) {
  fail_for_temporary_room(job, 2 * bytes_of(base), error.cause);
}

std::filesystem::path VariantStore::save(const Model& variant) const try {
  wire::Document document = wire::to_document(variant);
  // The earlier file is unlinked and not overwritten, since a session may still have it mapped.
  std::filesystem::remove(folder_.path() / own_name);
  wire::ExternalWriter own(folder_.path() / own_name);
  wire::for_each_tensor(document.proto, [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    const std::shared_ptr<const Blob>& blob = document.blob_of(tensor);
    const auto shared = offsets_.find(blob);
    if (shared == offsets_.end()) {
      wire::point_at(tensor, own_name, own.append(*blob), blob->size());
    } else {
      wire::point_at(tensor, shared_name, shared->second, blob->size());
    }
  });
  own.finish();
  std::filesystem::path path = folder_.path() / "trial.onnx";
  wire::write_proto(document.proto, path);
  return path;
} catch (const WriteError& error) {
  fail_for_temporary_room(
      job,
      static_cast<std::int64_t>(std::filesystem::file_size(folder_.path() / shared_name)) + bytes_of(variant),
      error.cause);
}

}  // namespace bitgauge::ir
