// The default bars, each with its reason. docs/verdict.md says which models chose them.
#pragma once

#include <cstdint>

namespace bitgauge::evaluation::bars {

// Scores. Divergence is in nats.

/// For classes, as a share of the logarithm of their number. One answer in a hundred then changes between two
/// classes, and up to one in twenty among a thousand.
inline constexpr double class_divergence = 0.0022;
/// For tokens, as a share of the float model's entropy. A model that is nearly always sure, as one that reads
/// or transcribes is, is used for its first choice, and one wrong token spoils a word.
inline constexpr double token_divergence = 0.01;
inline constexpr double least_token_divergence = 0.005;
/// The same for a decoder that writes, where one other token changes all that follow. One that is nearly
/// always sure then keeps 99 tokens in 100, and one that is not keeps 97. Below the least, Whisper-tiny loses
/// a third of its gain in speed.
inline constexpr double chosen_token_divergence = 0.004;
inline constexpr double least_chosen_divergence = 0.003;
inline constexpr double most_chosen_divergence = 0.004;
/// A language model's perplexity then rises by about 1.5%.
inline constexpr double most_divergence = 0.015;
/// Of one sample. For classes it takes a sure answer that has become another.
inline constexpr double worst_class_divergence = 2;
inline constexpr double worst_token_divergence = 0.5;
/// Agreement is too coarse to decide on a few dozen samples. It fails a model only if chance cannot explain
/// how far below these it is.
inline constexpr double class_agreement = 0.95;
inline constexpr double token_agreement = 0.9;
/// For an output that must be right as plain numbers too.
inline constexpr double numbers_sqnr = 15;

// Embeddings.

inline constexpr double cosine = 0.995;
/// Among hundreds of samples, the worst is about half as far again from 1 as among a few dozen.
inline constexpr double worst_cosine = 0.98;
/// Embeddings that share a large offset have a high cosine whatever becomes of their differences.
inline constexpr double embeddings_sqnr = 10;

// Detections.

inline constexpr float confident_score = 0.5F;
/// A box is found again by one of its class that overlaps it so far, and has lost no more of its score.
inline constexpr float least_overlap = 0.5F;
inline constexpr float most_score_loss = 0.2F;
inline constexpr double boxes_found = 0.97;
inline constexpr double boxes_genuine = 0.95;

// All else.

inline constexpr double label_agreement = 0.95;
/// In decibels: the error has a tenth of the signal's amplitude.
inline constexpr double sqnr = 20;
/// Of a spectrogram.
inline constexpr double sound_sqnr = 12;
/// How far below its bar one sample, or one channel, may be.
inline constexpr double part_allowance = 10;
/// The share of the samples whose output may have another shape, as a list of hits does if one is borderline.
inline constexpr double other_shape = 0.1;

/// Fewer samples give no interval to trust.
inline constexpr std::int64_t fewest_certain_samples = 8;

}  // namespace bitgauge::evaluation::bars
