#pragma once

#include <optional>

#include "bitgauge/data.h"
#include "core/input_spec.h"
#include "data/images/geometry.h"
#include "data/images/preprocessor.h"

namespace bitgauge::data {

/// The model's `own` geometry, or else ImageNet's, with what `options` override. `declared` is the height and
/// width of `input`, either of which may be dynamic.
Geometry choose_geometry(const ImageOptions& options, const InputSpec& input, Size declared,
                         const std::optional<Preprocessor>& own);

}  // namespace bitgauge::data
