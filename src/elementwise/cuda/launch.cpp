// Picks a call's kernels and fills in their parameters.
//
// Sums use no atomics. The axes are ordered so that all of a worker's positions belong to one total, which it
// writes to scratch memory, and those are folded in a fixed order. So the bits depend on shapes, strides and
// alignment alone. Results that are summed over different axes need different orders, and a launch each.
#include "elementwise/cuda/launch.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/dispatch.h"
#include "device/elements.h"
#include "device/launch.h"
#include "elementwise/cuda/cuda.h"
#include "elementwise/streams.h"

namespace bitgauge::elementwise {
namespace {

using device::divide_up;

constexpr std::int64_t most_workers = 1 << 22;
/// A sum has fewer, as each leaves a total to fold: enough to fill a large GPU once, in three folds.
constexpr std::int64_t summing_workers = 1 << 18;
constexpr std::int64_t fold_parts = 64;

// The kernels' parameters, as skeleton.h declares them. Every member has 8 bytes.
using Operands = std::array<std::uint64_t, Function::max_operands>;
using Lengths = std::array<std::int64_t, Dims::max_rank>;

struct Layout {
  std::int64_t workers, team, span, lanes_apart, rank;
  Lengths lengths;
  /// The kernel takes only its [max_rank, operand_count].
  std::array<std::int64_t, Dims::max_rank * Function::max_operands> strides;
};

struct Fold {
  const double* from;
  void* to;
  std::int64_t type, outer, parts, remaining, inner, rank;
  Lengths lengths, strides;
};

/// A bit for each axis of a loop.
using Axes = std::uint32_t;

class Call {
 public:
  Call(const device::Queue& queue, CudaKernels& kernels, const ResultType& type,
       const std::vector<Argument>& arguments, const std::vector<MutableTensorView>& results)
      : queue_(queue),
        kernels_(kernels),
        streams_(streams_of(type.shape, arguments, results)),
        loop_(loop_over(type.shape, streams_)),
        signature_{std::max(type.dtype, DType::float32), {}} {
    signature_.operands.reserve(streams_.size());
    for (int k = 0; k < count(); ++k) {
      const Stream& stream = streams_[k];
      const std::optional<double> number = k < std::ssize(arguments) ? number_in(arguments[k]) : std::nullopt;
      const bool is_sum = stream.role == Stream::Role::add;
      using Kind = Operand::Kind;
      signature_.operands.push_back({number   ? Kind::number
                                     : is_sum ? Kind::sum
                                              : Kind::tensor,
                                     stream.dtype});
      operands_[k] = number ? std::bit_cast<std::uint64_t>(*number) : is_sum ? 0 : word(stream.data);
    }
    width_ = pack_width(signature_);
  }

  void run() {
    if (has_sums(signature_)) return sum_all();
    std::int64_t size = loop_.size();
    if (is_dense()) return launch(Entry::dense, divide_up(size, width_ * dense_batch), operands_, &size);
    const bool packed = has_packs();
    Layout layout = layout_of(~Axes{0}, packed);
    layout.span = packed ? size / width_ : size;
    layout.workers = layout.team = std::min(layout.span, most_workers);
    launch(packed ? Entry::packed : Entry::strided, layout.workers, operands_, &layout);
  }

  /// Writes a sum of nothing.
  void clear(const MutableTensorView& result) {
    Fold fold{nullptr, result.data, static_cast<int>(result.dtype), 1, 0, 1, result.size(), result.rank()};
    std::ranges::copy(result.shape, fold.lengths.begin());
    std::ranges::copy(result.strides, fold.strides.begin());
    if (fold.inner > 0) launch(fold);
  }

 private:
  static std::uint64_t word(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
  int count() const { return static_cast<int>(streams_.size()); }
  int rank() const { return loop_.lengths().size(); }
  const Dims& strides(int k) const { return loop_.strides(k + 1); }
  bool is(int k, Operand::Kind kind) const { return signature_.operands[k].kind == kind; }

  /// A tensor that the device cannot reach is one without axes, on the CPU.
  std::optional<double> number_in(const Argument& argument) const {
    const auto* tensor = std::get_if<TensorView>(&argument);
    if (!tensor) return std::get<double>(argument);
    if (tensor->device == queue_.device()) return std::nullopt;
    return dispatch_float(tensor->dtype, "elementwise", [&]<class T>(std::type_identity<T>) -> double {
      return static_cast<Accumulate<T>>(*tensor->as<T>());
    });
  }

  bool is_dense() const {
    for (int k = 0; k < count(); ++k) {
      if (is(k, Operand::Kind::tensor) && (strides(k)[0] != 1 || !device::is_aligned(streams_[k].data)))
        return false;
    }
    return rank() == 1;
  }

  bool has_packs() const {
    for (int k = 0; k < count(); ++k) {
      const Dims& steps = strides(k);
      if (!is(k, Operand::Kind::tensor) || steps[0] == 0) continue;
      if (steps[0] != 1 || !device::is_aligned(streams_[k].data) ||
          std::any_of(steps.begin() + 1, steps.end(),
                      [&](std::int64_t step) { return step % width_ != 0; })) {
        return false;
      }
    }
    return loop_.run_length() % width_ == 0;
  }

  /// The loop's axes, with those in `first` before the others. Axis 0 must be among them.
  Layout layout_of(Axes first, bool packed) const {
    Layout layout{};
    for (const Axes group : {first, ~first}) {
      for (int axis = 0; axis < rank(); ++axis) {
        if ((group >> axis & 1) == 0) continue;
        const std::int64_t step = packed && axis == 0 ? width_ : 1;
        for (int k = 0; k < count(); ++k) layout.strides[layout.rank * count() + k] = strides(k)[axis] * step;
        layout.lengths[layout.rank++] = loop_.lengths()[axis] / step;
      }
    }
    return layout;
  }

  /// None, unless operand `k` is a sum.
  Axes summed_axes(int k) const {
    Axes axes = 0;
    for (int axis = 0; axis < rank(); ++axis) axes |= Axes{strides(k)[axis] == 0} << axis;
    return is(k, Operand::Kind::sum) ? axes : 0;
  }

  void sum_all() {
    std::vector<Axes> launches;
    for (int k = 0; k < count(); ++k) {
      const Axes axes = summed_axes(k);
      if (axes != 0 && std::ranges::count(launches, axes) == 0) launches.push_back(axes);
    }
    for (const Axes axes : launches) sum_over(axes, axes == launches.back());
  }

  /// A whole result may overwrite an argument, so only the last launch writes those.
  void sum_over(Axes axes, bool last) {
    const bool packed = has_packs(), along_rows = (axes & 1) != 0;
    const std::int64_t lanes = packed ? width_ : 1;
    std::int64_t totals = 1;
    for (int axis = 0; axis < rank(); ++axis) totals *= (axes >> axis & 1) != 0 ? 1 : loop_.lengths()[axis];
    const std::int64_t positions = loop_.size() / lanes, groups = along_rows ? totals : totals / lanes;
    // Neighbouring workers read neighbouring memory: they share a total along a row, and take one each
    // across.
    const std::int64_t wanted = std::max<std::int64_t>(summing_workers / groups, along_rows ? 32 : 1);
    const std::int64_t parts = std::min(wanted, divide_up(positions / groups, 4));

    Layout layout = layout_of(along_rows ? axes : ~axes, packed);
    layout.workers = groups * parts;
    layout.team = along_rows ? parts : layout.workers;
    layout.span = along_rows ? positions / groups : positions;
    layout.lanes_apart = !along_rows;

    Operands operands = operands_;
    std::vector<std::pair<int, device::Buffer<double>>> sums;
    for (int k = 0; k < count(); ++k) {
      if (!last && streams_[k].role == Stream::Role::write) operands[k] = 0;
      if (summed_axes(k) != axes) continue;
      operands[k] = word(sums.emplace_back(k, queue_.allocate<double>(totals * parts)).second.get());
    }
    launch(packed ? Entry::packed : Entry::strided, layout.workers, operands, &layout);
    for (const auto& [k, scratch] : sums) {
      fold_into(k, {scratch.get(), nullptr, 0, along_rows ? totals : 1, parts, 1, along_rows ? 1 : totals});
    }
  }

  /// `fold` says where the parts of sum `k` are.
  void fold_into(int k, Fold fold) {
    if (fold.parts > fold_parts) {
      fold.remaining = divide_up(fold.parts, fold_parts);
      const std::int64_t size = fold.outer * fold.remaining * fold.inner;
      const device::Buffer<double> scratch = queue_.allocate<double>(size);
      launch({fold.from,
              scratch.get(),
              static_cast<int>(DType::float64),
              fold.outer,
              fold.parts,
              fold.remaining,
              fold.inner,
              1,
              {size},
              {1}});
      return fold_into(k, {scratch.get(), nullptr, 0, fold.outer, fold.remaining, 1, fold.inner});
    }
    fold.to = streams_[k].data;
    fold.type = static_cast<int>(streams_[k].dtype);
    for (int axis = 0; axis < rank(); ++axis) {
      if (strides(k)[axis] == 0) continue;
      fold.lengths[fold.rank] = loop_.lengths()[axis];
      fold.strides[fold.rank++] = strides(k)[axis];
    }
    launch(fold);
  }

  void launch(Entry entry, std::int64_t threads, Operands& operands, void* second) {
    std::array<void*, 2> arguments{&operands, second};
    kernels_.launch(queue_, signature_, entry, threads, arguments.data());
  }

  void launch(Fold fold) {
    void* argument = &fold;
    kernels_.launch(queue_, signature_, Entry::fold, fold.outer * fold.remaining * fold.inner, &argument);
  }

  const device::Queue& queue_;
  CudaKernels& kernels_;
  const std::vector<Stream> streams_;
  const StridedLoop loop_;
  Signature signature_;
  /// A sum's is null.
  Operands operands_{};
  std::int64_t width_;
};

}  // namespace

void launch_on(const device::Queue& queue, CudaKernels& kernels, const ResultType& type,
               const std::vector<Argument>& arguments, const std::vector<MutableTensorView>& results) {
  Call call(queue, kernels, type, arguments, results);
  if (element_count(type.shape) > 0) return call.run();
  for (const MutableTensorView& result : results) call.clear(result);
}

}  // namespace bitgauge::elementwise
