#include "ir/files.h"

#include <onnx/defs/parser.h>

#include <utility>

#include "core/fail.h"
#include "core/temporary_folder.h"
#include "ir/onnx/check.h"
#include "ir/onnx/model_file.h"
#include "ir/onnx/translate.h"

namespace bitgauge::ir {
namespace {

namespace fs = std::filesystem;

Model checked(wire::Document document) {
  const std::string name = quote(document.files.front().string());
  try {
    wire::check(document);
    return wire::to_model(std::move(document));
  } catch (const std::runtime_error& error) {
    fail("{} is not a valid ONNX model: {}", name, printable(error.what()));
  }
}

}  // namespace

WriteError::WriteError(const fs::path& path, std::error_code cause)
    : Error(fmt::format("cannot write {}: {}", quote(path.string()), cause.message())), cause(cause) {}

Model load(const fs::path& path) { return checked(wire::read_document(path)); }

Model parse(const std::string& text) {
  wire::Document document{.files = {"the model"}};
  const auto status = onnx::OnnxParser::Parse(document.proto, text.c_str());
  if (!status.IsOK()) fail("the text is not a model: {}", printable(status.ErrorMessage()));
  return checked(std::move(document));
}

void save(const Model& model, const fs::path& path, bool external_data) {
  wire::write_document(wire::to_document(model), path, external_data);
}

void save_temporary(const Model& model, const fs::path& path) try {
  save(model, path, true);
} catch (const WriteError& error) {
  fail_for_temporary_room("keep a copy of the model", bytes_of(model), error.cause);
}

Model load_outline(const fs::path& path) {
  return wire::to_model({.proto = wire::read_proto(path), .files = {path}}, true);
}

void save_outline(const Model& outline, const fs::path& path) {
  wire::Document document = wire::to_document(outline);
  // Ours have a location and nothing else.
  wire::for_each_tensor(document.proto, [&](onnx::TensorProto& tensor) {
    if (tensor.external_data_size() == 1) document.embed(tensor);
  });
  wire::write_proto(document.proto, path);
}

std::int64_t bytes_of(const Model& model) {
  wire::Document document = wire::to_document(model);
  std::size_t bytes = document.proto.ByteSizeLong();
  for (const auto& blob : document.blobs) bytes += blob->size();
  return static_cast<std::int64_t>(bytes);
}

bool needs_external_data(const Model& model) { return bytes_of(model) > 2'000'000'000; }

void redirect_external_data(const fs::path& model, const fs::path& copy, const std::string& location) {
  onnx::ModelProto proto = wire::read_proto(model);
  wire::for_each_tensor(proto, [&](onnx::TensorProto& tensor) {
    for (auto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(location);
    }
  });
  wire::write_proto(proto, copy);
}

std::vector<InputSpec> inputs_of(const Model& model) {
  std::vector<InputSpec> inputs;
  for (const auto& [value, declared, preset] : model.main().inputs) {
    onnx::TypeProto type;
    if (preset || (type.ParseFromString(declared) && type.has_optional_type())) continue;
    const bool is_text = value->type == string_type;
    const std::optional<DType> dtype = is_text ? DType::uint32 : value->dtype();
    if (!dtype) {
      fail("{}: input {} is not a tensor of numbers or strings, so no data can be fed to the model",
           name_of(model), quote(value->name));
    }
    InputSpec& spec =
        inputs.emplace_back(InputSpec{.name = value->name, .dtype = *dtype, .is_text = is_text});
    if (!type.tensor_type().has_shape()) continue;
    Dims shape;
    for (const auto& axis : type.tensor_type().shape().dim())
      shape.push_back(axis.dim_value() > 0 ? axis.dim_value() : InputSpec::dynamic);
    if (is_text) shape.push_back(InputSpec::dynamic);
    spec.shape = shape;
  }
  if (inputs.empty()) fail("{} has no input to feed", name_of(model));
  return inputs;
}

std::string name_of(const Model& model) { return quote(model.header.files.front().string()); }

}  // namespace bitgauge::ir
