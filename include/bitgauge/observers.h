// Observers watch batches of values and choose how to quantize them.
//
// Each takes float16, bfloat16, float32 and float64 tensors of any strides, skips an empty one, and counts
// NaN and the infinities without letting them reach a scale. Until it has seen a finite value it gives scale
// 1 and zero point 0. A call that throws leaves it as it was. One observer serves one thread at a time.
//
// Given a CUDA tensor and a CudaExecutor, an observer moves its state to that stream, and from then on
// `observe` only queues work. Reading or copying the observer waits for the stream, and so does a batch from
// anywhere else. The stream and the allocator must outlive the observer.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bitgauge/executor.h"
#include "bitgauge/quantization.h"
#include "bitgauge/range.h"
#include "bitgauge/tensor.h"

namespace bitgauge {

struct MinMaxOptions {
  Quantization quantization;
  /// Keeps a range for each index along this axis. A negative one counts from the back.
  std::optional<int> axis;
  /// Moves the range this share of the way to each batch's, instead of widening it.
  std::optional<double> averaging_constant;
};

/// The least and greatest value, or their moving average.
class MinMaxObserver {
 public:
  explicit MinMaxObserver(const MinMaxOptions& options = {});
  MinMaxObserver(const MinMaxObserver& other);
  MinMaxObserver& operator=(const MinMaxObserver& other);
  ~MinMaxObserver();

  void observe(const TensorView& batch, const Executor& executor = serial_executor());
  /// One entry, or with an axis one for each channel, and then none before the first batch.
  std::vector<QParams> qparams() const;

  std::span<const float> min() const;
  std::span<const float> max() const;
  std::int64_t non_finite() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

struct HistogramOptions {
  Quantization quantization;
  /// From 1 to 2^20.
  int bins = 2048;
  /// Into how many parts a bin is cut when the range grows and its count is shared out.
  int upsample_rate = 16;
};

/// PyTorch's histogram and its greedy search for the range of least squared error.
class HistogramObserver {
 public:
  explicit HistogramObserver(const HistogramOptions& options = {});
  HistogramObserver(const HistogramObserver& other);
  HistogramObserver& operator=(const HistogramObserver& other);
  ~HistogramObserver();

  void observe(const TensorView& batch, const Executor& executor = serial_executor());
  QParams qparams() const;

  /// Equal bins from `min()` to `max()`.
  std::span<const double> histogram() const;
  float min() const;
  float max() const;
  std::int64_t non_finite() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

struct SketchOptions {
  /// At most 65,536 levels.
  Quantization quantization;
  RangeMethod method = RangeMethod::mse;
  /// For `RangeMethod::percentile`: above 50, and at most 100.
  double percentile = 99.99;
};

/// All that a SketchObserver has seen, in a form to store.
struct SketchState {
  /// The bins that hold a value, in increasing order. A key is the upper 17 bits of a float32.
  std::vector<std::int32_t> keys;
  std::vector<std::int64_t> counts;
  std::int64_t zeros = 0;
  std::int64_t non_finite = 0;
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();

  bool operator==(const SketchState&) const = default;
};

/// Exact counts in 256 bins for each power of two. Neither the order of the batches nor how they were shared
/// between observers changes the result.
class SketchObserver {
 public:
  /// Throws ValueError unless some values could have given `state`.
  explicit SketchObserver(const SketchOptions& options = {}, const SketchState& state = {});
  SketchObserver(const SketchObserver& other);
  SketchObserver& operator=(const SketchObserver& other);
  ~SketchObserver();

  void observe(const TensorView& batch, const Executor& executor = serial_executor());
  /// Adds what `other` has seen, whatever its options are.
  void merge(const SketchObserver& other);
  QParams qparams() const;

  SketchState state() const;
  float min() const;
  float max() const;
  std::int64_t non_finite() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace bitgauge
