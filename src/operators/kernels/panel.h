// The inner loop of every product: some rows times a panel of packed columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "operators/kernels/sizes.h"

namespace bitgauge::operators {

/// The most columns, and the most rows, of one call.
inline constexpr std::int64_t panel_columns = 4 * group;
inline constexpr std::int64_t panel_rows = 24;
/// One step of a product takes a word from each row: a float, or four bytes.
inline constexpr std::int64_t word_bytes = 4;

/// What a step multiplies, and how. All three ways for bytes give the same sums.
enum class Dot : std::uint8_t {
  floats,
  fused_bytes,   ///< With VNNI's one instruction.
  paired_bytes,  ///< Adds pairs in 16 bits, so the weights must lie within ±64.
  widened_bytes,
};

/// The fastest that this processor has for signed weights up to this magnitude.
Dot dot_for_bytes(int largest_weight);

/// Consecutive words of each row.
struct Run {
  /// In bytes, from the start of the row.
  std::int64_t offset;
  std::int64_t steps;
};

struct PanelProduct {
  Dot dot;
  std::span<const std::byte* const> rows;
  std::span<const Run> runs;
  /// For each group of columns, for each step, a word for each column. Groups lie `group_stride` bytes apart.
  const std::byte* weights;
  std::int64_t group_stride;
  /// A whole number of groups.
  std::int64_t columns;
  /// The sums, which it adds to unless it `begins`. Those of bytes are int32 until a call `ends`.
  float* sums;
  std::int64_t sums_stride;
  bool begins = true;
  bool ends = true;
  /// What the int32 sum of each column begins with; null for zeros.
  const std::int32_t* offsets = nullptr;
  /// Memory that is needed next. It is fetched into the cache along the way, as far as there is time.
  std::span<const std::byte> ahead;
};

/// Makes floats of `count` int8 values in each of `groups` groups, which lie `stride` apart.
void widen(const std::byte* weights, std::int64_t stride, std::int64_t groups, std::int64_t count,
           float* floats);

/// Returns what is left of `ahead`.
std::span<const std::byte> multiply(const PanelProduct& product);

}  // namespace bitgauge::operators
