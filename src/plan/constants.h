// The tuned constants of the rules, each with its reason. Noise is a share of a layer's output power.
// Decibels are those of the outputs of real models, on samples that calibration did not see.
#pragma once

#include <array>
#include <cstdint>

namespace bitgauge::plan::constants {

// What is worth quantizing.

/// A quarter of a megabyte of floats. A smaller table, or a smaller layer that a rule calls fragile, stays
/// float: it would save little and could only add error.
inline constexpr std::int64_t least_heavy_values = 1 << 16;
/// Without a check, the smallest layers stay float as long as they hold no more than this share of the
/// weights. That takes MobileNetV3-Small from 92% of agreement with float to 95%.
inline constexpr double unchecked_float_share = 0.02;
/// A Concat at the end of a model stays float if one scale would leave an input fewer than 16 levels.
inline constexpr float widest_concat_ratio = 16;
/// A detector has a few heads for each of a few scales. With more last layers than this it is something else.
inline constexpr std::size_t most_heads = 64;
/// Layers leave integer arithmetic for speed only if that saves a sample so much. Below it, the time goes
/// into calling the nodes, which the tables of costs do not know.
inline constexpr double least_saved_nanoseconds = 50e3;

// Where an activation function is flat.

/// There SiLU is -0.003, a hundredth of its least value. EfficientNet-B0 gains 2 dB by it.
inline constexpr float sigmoid_floor = -8;
/// As a share of the rise over a unit. GELU is that level from -4 on.
inline constexpr double flat_tolerance = 2e-4;

// When to rescale channels.

/// The noise before over the noise after. Smaller gains did not show in any model's output, and with a Mul
/// they cost MobileNetV3-Small 0.2 dB.
inline constexpr double folded_gain = 1.25;
inline constexpr double multiplied_gain = 1.5;
/// A Mul is a pass over the tensor, and is not spent on a layer that is quiet anyway. Without this,
/// MobileNetV3-Small takes 16 and not 11, for 0.3 dB.
inline constexpr double least_multiplied_saving = 5e-4;
/// Below this gain over the whole model, a second pass is not worth its time. ResNets stay below it.
inline constexpr double model_gain = 1.4;

// How to rescale them.

/// A channel's factor is max(magnitude, floor)^strength / weight^(1 - strength), the last only with
/// `by_weights`. That is SmoothQuant (Xiao et al., 2023); without it, the channels above the floor are evened
/// out.
struct Smoothing {
  /// The floor, as a quantile of the channels' magnitudes.
  double quantile;
  float strength;
  bool by_weights;
};
/// Each tensor takes the one with the least noise. With only six of them, MiniLM loses 0.6 to 0.9 dB.
inline constexpr auto smoothings = std::to_array<Smoothing>({{0.1, 0.35F, true},
                                                             {0.1, 0.5F, true},
                                                             {0.1, 0.65F, true},
                                                             {0.1, 0.8F, true},
                                                             {0.5, 0.5F, true},
                                                             {0.5, 0.75F, true},
                                                             {0.1, 0.5F, false},
                                                             {0.1, 0.75F, false},
                                                             {0.5, 0.5F, false},
                                                             {0.5, 0.75F, false},
                                                             {0.5, 1, false},
                                                             {0.9, 0.75F, false},
                                                             {0.9, 1, false},
                                                             {0.99, 1, false}});
/// No channel counts as smaller than this share of the largest, so a dead one gets no infinite factor.
inline constexpr float least_channel_share = 1.0F / 512;
/// The noise of a layer's weights is judged on this many of its filters, which bounds the time of the search.
inline constexpr std::int64_t sampled_filters = 96;
/// The longer a channel's tail is in standard deviations, the less of it has been seen. Its headroom is a
/// share of its length: (deviations - `tail_start`) / `tail_width`, within the two bounds. A normal tail,
/// which ends at 4.5, gets 3/8 more. With that for every channel, ViT-B/16 loses 10 dB.
inline constexpr float tail_start = 3;
inline constexpr float tail_width = 4;
inline constexpr float least_headroom = 0.1F;
inline constexpr float most_headroom = 6;

// Repairs of weights.

/// A narrower range or a corrected bias must take this share off the noise that the weights cause.
/// Smaller ones change no output measurably, and would fill the recipe with numbers.
inline constexpr double least_saving = 0.05;
/// The shares of a filter's largest weight that its range may end at.
inline constexpr std::array weight_shares{0.9F, 0.85F, 0.7F, 0.5F};

}  // namespace bitgauge::plan::constants
