#include "graph/model.h"

#include <set>
#include <utility>

#include "core/fail.h"
#include "graph/check.h"
#include "graph/model_file.h"

namespace bitgauge::graph {

Model Model::load(const std::filesystem::path& path) {
  Document document = read_document(path);
  try {
    check(document);
  } catch (const std::runtime_error& error) {
    fail("{} is not a valid ONNX model: {}", quote(path.string()), printable(error.what()));
  }
  return Model(std::move(document));
}

Model::Model(Document document) : document_(std::make_unique<Document>(std::move(document))) {}
Model::Model(const Model& other) : Model(other.document()) {}
Model::Model(Model&& other) noexcept = default;
Model::~Model() = default;

Model& Model::operator=(Model other) noexcept {
  document_ = std::move(other.document_);
  return *this;
}

std::vector<InputSpec> Model::inputs() const {
  const onnx::GraphProto& graph = document_->proto.graph();
  std::set<std::string_view> initialized;
  for (const onnx::TensorProto& tensor : graph.initializer()) initialized.insert(tensor.name());

  std::vector<InputSpec> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialized.contains(input.name())) continue;
    const auto& type = input.type().tensor_type();
    const std::optional<DType> dtype = dtype_of(type.elem_type());
    if (!dtype)
      fail("{}: input {} is not a tensor of numbers", quote(files().front().string()), quote(input.name()));
    InputSpec& spec = inputs.emplace_back(input.name(), *dtype);
    if (!type.has_shape()) continue;
    Dims shape;
    for (const auto& axis : type.shape().dim())
      shape.push_back(axis.dim_value() > 0 ? axis.dim_value() : InputSpec::dynamic);
    spec.shape = shape;
  }
  if (inputs.empty()) fail("{} has no input to feed", quote(files().front().string()));
  return inputs;
}

const std::vector<std::filesystem::path>& Model::files() const { return document_->files; }

bool Model::needs_external_data() const {
  std::size_t bytes = document_->proto.ByteSizeLong();
  for_each_tensor(document_->proto,
                  [&](const onnx::TensorProto& tensor) { bytes += document_->bytes_of(tensor).size(); });
  return bytes > 2'000'000'000;
}

std::optional<std::string> Model::metadata(std::string_view key) const {
  for (const auto& entry : document_->proto.metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

void Model::set_metadata(const std::string& key, std::string_view value) {
  erase_where(document_->proto.mutable_metadata_props(),
              [&](const auto& entry) { return entry.key() == key; });
  auto& entry = *document_->proto.add_metadata_props();
  entry.set_key(key);
  entry.set_value(value);
}

void Model::save(const std::filesystem::path& path, bool external_data) const {
  write_document(*document_, path, external_data);
}

}  // namespace bitgauge::graph
