// What a layer's filters are multiplied by: the rows of a product's input, and the patches of a Conv's.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "data/padding.h"
#include "ir/layer.h"

namespace bitgauge::search {

/// Whether the next function can read this weight's inputs.
bool has_plain_inputs(const ir::Weight& weight);

/// Appends up to `count` of them, drawn from all over `input` but for its padding, to the list of each group
/// of filters.
void draw_filter_inputs(const ir::Weight& weight, const TensorView& input, const data::Padding& padding,
                        std::int64_t count, std::mt19937& engine, std::span<std::vector<float>> groups);

/// The same for the rows along the last axis of any float32 tensor.
void draw_rows(const TensorView& input, const data::Padding& padding, std::int64_t count,
               std::mt19937& engine, std::vector<float>& rows);

}  // namespace bitgauge::search
