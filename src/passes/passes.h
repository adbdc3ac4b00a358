// The steps of `prepare`, one file each. Each takes a tidy model, and may leave it untidy. All but
// `widen_half` and `lift_qdq` keep what the model computes.
#pragma once

#include "ir/model.h"

namespace bitgauge::passes {

/// The first with per-channel Q/DQ nodes.
inline constexpr int oldest_opset = 13;

/// Converts an older model to `oldest_opset`.
void raise_opset(ir::Model& model);
/// Gives a recent model the oldest operator set, from 21 on, that has all that it uses. A runtime gains the
/// integer kernels of a new set some releases after it first accepts that set.
void lower_opset(ir::Model& model);
/// Constant nodes become constants, and so do the results of cheap operators on constants alone.
void fold_constants(ir::Model& model);
/// A model whose layers are float16 computes in float32, between Casts at its inputs and outputs. CPUs run it
/// so anyway, and a float16 scale would overflow or lose its digits.
void widen_half(ir::Model& model);
/// In the metadata of a model that was exported from training.
inline constexpr const char* trained_key = "bitgauge.trained";
/// In such a model, a layer whose activations were not trained computes in float, on integer weights. This
/// gives it a DQ node for `lift_qdq`, so that it can be calibrated.
void reopen_trained(ir::Model& model);
/// 8-bit integer Q/DQ nodes give way to the `learned_` fields of their values.
void lift_qdq(ir::Model& model);
/// Removes the Identity and Dropout nodes that exporters leave between layers, where they would hide a Relu
/// from its Conv.
void drop_copies(ir::Model& model);
/// Gemm loses `alpha` and `beta`. Conv and Gemm take in the per-channel scales and shifts after them.
void fold_affine(ir::Model& model);
/// Where several branches each hold a copy of one weight, they come to share it.
void share_weights(ir::Model& model);

}  // namespace bitgauge::passes
