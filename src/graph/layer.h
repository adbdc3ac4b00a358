// How a layer's weights meet the channels of its input.
#pragma once

#include "graph/editor.h"
#include "graph/filters.h"
#include "graph/plan.h"

namespace bitgauge::graph {

/// For a node with a constant weight. `none` where the repairs do not apply: to ConvTranspose, to a Gemm with
/// `transA`, and to an input that Convs and products share.
ChannelAxis input_channel_axis(const Editor& editor, const onnx::NodeProto& node);

/// Without VNNI, x86 adds pairs of products in 16 bits, and 2 * 255 * 64 is the most that fits.
inline constexpr int unsaturated_limit = 64;

/// The largest magnitude of a layer's integer weights.
int weight_limit(const onnx::NodeProto& node, const FilterLayout& layout, Target target);

/// For a step with a weight.
FilterLayout filter_layout(const Editor& editor, const Step& step);

/// The statistics of the channels that a step's weight reads, or null.
const observe::Channels* input_channels(const Editor& editor, const Step& step,
                                        const Calibration& calibration);

/// Whether an error in the mean of the step's output can be taken out of its bias.
bool can_correct_bias(const Editor& editor, const Step& step, Target target);

}  // namespace bitgauge::graph
