#include "graph/model.h"

#include <onnx/defs/schema.h>

#include <set>
#include <utility>

#include "core/fail.h"
#include "graph/document.h"
#include "graph/model_file.h"

namespace bitgauge::graph {
namespace {

void check_tensor(const Document& document, const onnx::TensorProto& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor.data_type());
  if (!dtype) return;
  const Dims shape({tensor.dims().data(), static_cast<std::size_t>(tensor.dims_size())});
  const std::size_t bytes = document.bytes_of(tensor).size();
  const std::int64_t held = bytes > 0 ? bytes / size_of(*dtype)
                                      : std::int64_t{tensor.float_data_size()} + tensor.int32_data_size() +
                                            tensor.int64_data_size() + tensor.double_data_size() +
                                            tensor.uint64_data_size();
  if (held != element_count(shape) || bytes % size_of(*dtype) != 0) {
    fail("tensor {} has shape {}, but holds {} values", quote(tensor.name()), to_string(shape), held);
  }
}

// Less strict than ONNX's checker, which refuses models that runtimes accept. It checks what the rewrites
// rely on: that tensors are as large as they say, and standard nodes have the right inputs and attributes.
void check(Document& document) {
  for_each_tensor(document.proto, [&](const onnx::TensorProto& tensor) { check_tensor(document, tensor); });
  const int opset = opset_of(document.proto);
  for_each_graph(*document.proto.mutable_graph(), [&](const onnx::GraphProto& graph) {
    for (const onnx::NodeProto& node : graph.node()) {
      if (!is_standard(node)) continue;
      if (const auto* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset)) schema->Verify(node);
      if (opset < 1 || node.output().empty())
        fail("a {} node has no operator set or no output", quote(node.op_type()));
    }
  });
}

}  // namespace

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
