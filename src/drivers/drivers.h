// The ways in which a sample goes through a model, one file each.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "data/dataset.h"
#include "data/driver.h"
#include "drivers/wiring.h"

namespace bitgauge::drivers {

struct Route {
  std::unique_ptr<data::Driver> driver;
  /// What the samples must fill.
  std::vector<InputSpec> inputs;
  /// For the summary.
  std::vector<std::string> phrases;
  std::optional<std::int64_t> usual_limit;
};

/// The input of `part` that takes tokens, or null.
Wiring::Input* find_tokens(Wiring& wiring, std::size_t part);

/// A decoder reads the samples' tokens, the last of them one by one. `is_padded` says that they come with a
/// mask. `steps` is how many go one by one, if every sample is known to have more.
Route read_tokens(Wiring wiring, const std::filesystem::path& configuration, bool is_padded,
                  std::optional<std::int64_t> steps);
/// An encoder reads the sample, and its decoder writes tokens.
Route write_tokens(Wiring wiring, const std::filesystem::path& configuration);

/// A waveform goes in chunks. `rate` is known only if the model has an input for it.
Route stream_chunks(Wiring wiring, const StepOptions& options, std::optional<std::int64_t> rate);

/// A sample is several batches, such as the frames of a film, which `gather_steps` has put in a row.
Route stream_rows(Wiring wiring);
std::unique_ptr<data::Dataset> gather_steps(std::unique_ptr<data::Dataset> steps);

}  // namespace bitgauge::drivers
