// A .npy or .npz file, or the .pb files of one test data set, matched to a model's inputs by name and shape.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bitgauge/data.h"
#include "core/input_spec.h"
#include "data/arrays/array_reader.h"

namespace bitgauge::data {

/// How an array becomes the tensor for its input.
struct Feed {
  enum class Kind : std::uint8_t {
    batched,    ///< The tensor is some samples along axis 0.
    unbatched,  ///< The tensor is one sample, with no axis added.
    shared,     ///< The tensor is the whole array: a scalar, a table of settings, or an input of one run.
  };
  Kind kind = Kind::batched;
  /// Without the axis of code points that strings get.
  Dims sample_shape;

  bool operator==(const Feed&) const = default;
};

struct ArrayFile {
  /// Reads the headers. `paths` is one file, or those of a set. Throws if an array is missing or does not
  /// fit. `model_inputs` must outlive the file.
  ArrayFile(std::span<const std::filesystem::path> paths, std::span<const InputSpec> model_inputs,
            const DataOptions& options);

  /// The shape of the tensor that input number `input` gets in a batch of `rows`.
  Dims tensor_shape(std::size_t input, std::int64_t rows) const;

  /// Makes the file one sample, with each array as the whole tensor for its input. Needs `fits_one_run`.
  void take_as_one_run();

  /// These two are in the order of the inputs.
  std::vector<ArrayReader> arrays;
  std::vector<Feed> feeds;
  std::int64_t samples = 1;
  /// How many samples the model, or an array that cannot be cut, insists on in one run.
  std::optional<std::int64_t> fixed_batch;
  /// Every array is a valid tensor for its input as it stands.
  bool fits_one_run = true;
  /// The arrays agree on no number of samples, or the file was told to be one run.
  bool is_one_run = false;
};

/// The names of the arrays in such `paths`. A .npy file has none.
std::vector<std::string> array_names(std::span<const std::filesystem::path> paths);

}  // namespace bitgauge::data
