// The class of each sample, from a file that a person or a spreadsheet saved.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "data/dataset.h"

namespace bitgauge::data {

/// The label of every sample of `dataset`, indexed like `Batch::indices`. A sample without one is an Error.
/// For text, `path` may be the data itself, which is then read with the options `text` that opened it.
std::vector<std::int64_t> read_labels(const std::filesystem::path& path, const Dataset& dataset,
                                      const TextOptions& text = {});

}  // namespace bitgauge::data
