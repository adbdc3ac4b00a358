// Loading and saving models.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "bitgauge/error.h"
#include "core/input_spec.h"
#include "ir/model.h"

namespace bitgauge::ir {

/// A file could not be written.
struct WriteError : Error {
  WriteError(const std::filesystem::path& path, std::error_code cause);
  std::error_code cause;
};

/// Reads and checks a model and its external data, which must lie in the model's folder or below it. The
/// shapes that the file declares for values inside a graph are dropped, since exporters often leave stale
/// ones.
Model load(const std::filesystem::path& path);
/// The same for ONNX's textual syntax.
Model parse(const std::string& text);
/// With `external_data`, the weights go to `external_data_path(path)`.
void save(const Model& model, const std::filesystem::path& path, bool external_data);

/// With external data, somewhere in the temporary folder. The error for a full one says what room it needs.
void save_temporary(const Model& model, const std::filesystem::path& path);
/// About what its files would take.
std::int64_t bytes_of(const Model& model);

/// A graph that ONNX Runtime has saved, unchecked. Its external data is not read, and stays where it is.
Model load_outline(const std::filesystem::path& path);
void save_outline(const Model& outline, const std::filesystem::path& path);

inline std::filesystem::path external_data_path(std::filesystem::path model) { return model += ".data"; }
/// Whether the model is over protobuf's limit of 2 GB for one file.
bool needs_external_data(const Model& model);
/// Copies the file of a model that `save` wrote, so that the copy looks for its weights at `location`.
void redirect_external_data(const std::filesystem::path& model, const std::filesystem::path& copy,
                            const std::string& location);

/// The inputs that a caller must feed. Throws unless there are some, and all are tensors.
std::vector<InputSpec> inputs_of(const Model& model);
/// The model's file in quotes, as messages name it.
std::string name_of(const Model& model);

}  // namespace bitgauge::ir
