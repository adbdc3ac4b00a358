#pragma once

#include <memory>
#include <optional>

#include "bitgauge/profile.h"
#include "data/dataset.h"
#include "published/source.h"

namespace bitgauge::profiling {

/// One text for a decoder: a prompt, and some tokens that follow one by one. A shape in `options` is that of
/// the prompt. Throws ValueError for a batch other than 1, or a prompt that the model has no room for.
std::unique_ptr<data::Dataset> make_up_prompt(const ProfileOptions& options, const published::Source& model,
                                              std::optional<std::int64_t> batch);

}  // namespace bitgauge::profiling
