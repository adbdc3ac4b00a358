// ONNX's own layout for a model's inputs: test_data_set_0/input_0.pb, input_1.pb and so on.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/input_spec.h"
#include "data/arrays/array_reader.h"

namespace bitgauge::data {

/// Whether the file is called input_N.pb. A TensorProto has no signature.
bool is_test_input(const std::filesystem::path& path);

/// The name that each file gives its tensor, which may be empty.
std::vector<std::string> tensor_names(std::span<const std::filesystem::path> files);

/// A reader for each input: of the tensor that has its name, or else of the next one that has no input's.
/// `inputs` must outlive the readers.
std::vector<ArrayReader> open_test_data_set(std::span<const std::filesystem::path> files,
                                            std::span<const InputSpec> inputs);

}  // namespace bitgauge::data
