// Checks a call, reduces it to a Job, and picks the kernel.
#include "bitgauge/pooling.h"

#include <algorithm>
#include <limits>

#include "core/dispatch.h"
#include "core/fail.h"
#include "core/parallel.h"
#include "kernels/pooling/cuda/kernels.h"
#include "kernels/pooling/job.h"

namespace bitgauge {
namespace pooling {
namespace {

constexpr std::string_view operation = "adaptive average pooling";
/// Below this many elements, waking another thread costs more than it saves.
constexpr std::int64_t elements_per_thread = 8192;

void check(const TensorView& input, const TensorView& output, int axes) {
  for (const TensorView* tensor : {&input, &output}) dispatch_float(tensor->dtype, operation, [](auto) {});
  device::require_same(output.device, input.device, "adaptive average pooling: the output");
  if ((input.dtype == DType::float64) != (output.dtype == DType::float64)) {
    fail<TypeError>("{}: float64 goes only with float64, but the input is {} and the output {}", operation,
                    name_of(input.dtype), name_of(output.dtype));
  }
  if (axes < 1 || axes > 3) fail<ValueError>("{}: can pool 1, 2 or 3 axes, but got {}", operation, axes);
  const int leading = input.rank() - axes;
  if (leading != 1 && leading != 2) {
    fail<ValueError>("{}: pooling {} axes needs an input of rank {} or {}, but got shape {}", operation, axes,
                     axes + 1, axes + 2, to_string(input.shape));
  }
  if (output.rank() != input.rank() ||
      !std::equal(input.shape.begin(), input.shape.begin() + leading, output.shape.begin())) {
    fail<ValueError>("{}: an input of shape {} and an output of shape {} may differ only in the last {} axes",
                     operation, to_string(input.shape), to_string(output.shape), axes);
  }
  for (int axis = leading; axis < input.rank(); ++axis) {
    if (input.shape[axis] < 1) {
      fail<ValueError>("{}: axis {} of the input is empty, in shape {}", operation, axis,
                       to_string(input.shape));
    }
    if (output.shape[axis] > std::numeric_limits<std::int64_t>::max() / input.shape[axis]) {
      fail<ValueError>("{}: the lengths {} and {} of axis {} have a product above the limit of 2^63",
                       operation, input.shape[axis], output.shape[axis], axis);
    }
  }
}

/// Whether both axes are pooled to 1 and together are one run of the input's memory.
bool can_join(const Axis& outer, const Axis& inner, bool backward) {
  return backward ? outer.source == 1 && inner.source == 1 && inner.target_stride == 1 &&
                        outer.target_stride == inner.target
                  : outer.target == 1 && inner.target == 1 && inner.source_stride == 1 &&
                        outer.source_stride == inner.source;
}

Geometry geometry_of(const TensorView& source, const TensorView& target, int axes, bool backward) {
  const auto axis = [&](int index) {
    return Axis{source.shape[index], target.shape[index], source.strides[index], target.strides[index]};
  };
  const int channels = source.rank() - axes - 1;
  const TensorView& input = backward ? target : source;
  const bool channels_last = input.shape[channels] > 1 && input.strides[channels] == 1;

  Geometry geometry{.backward = backward};
  if (channels == 1) geometry.batch = axis(0);
  (channels_last ? geometry.inner : geometry.planes) = axis(channels);
  if (geometry.planes.source == 1) std::swap(geometry.batch, geometry.planes);  // Planes go in blocks.

  std::array<Axis, 3> spatial;  // Innermost first.
  int count = 0;
  for (int index = source.rank() - 1; index > channels; --index) {
    const Axis next = axis(index);
    if (next.source == 1 && next.target == 1) continue;
    if (count > 0 && !channels_last && can_join(next, spatial[count - 1], backward)) {
      spatial[count - 1].source *= next.source;
      spatial[count - 1].target *= next.target;
    } else {
      spatial[count++] = next;
    }
  }
  // A lone axis whose values lie apart is summed as rows, which needs no buffer as long as a window.
  const bool scattered = !backward && spatial[0].source_stride != 1 && spatial[0].longest_window() > 4096;
  if (count == 1 && (channels_last || scattered)) std::swap(spatial[0], spatial[1]);
  geometry.width = spatial[0];
  geometry.height = spatial[1];
  geometry.depth = spatial[2];
  return geometry;
}

void run(const TensorView& source, const MutableTensorView& target, int axes, bool backward,
         const Executor& executor) {
  const auto queue = device::Queue::find(target.device, executor, operation);
  const std::int64_t elements = std::max(source.size(), target.size());
  if (target.size() == 0) return;
  Job job{geometry_of(source, target, axes, backward),
          source.data,
          source.dtype,
          target.data,
          target.dtype,
          part_count(executor, elements, elements_per_thread)};
  if (queue) return cuda::pool(*queue, job);

  const auto is_single = [](const Axis& axis) { return axis.source == 1 && axis.target == 1; };
  if (is_single(job.depth) && is_single(job.height) && is_single(job.inner)) {
    const Axis& width = job.width;
    if (backward && width.source == 1 && width.target_stride == 1) return fill_planes(job, executor);
    // Several windows in a plane are set up one at a time, which only long ones repay.
    if (!backward && width.source_stride == 1 && (width.target == 1 || width.longest_window() >= 256))
      return pool_by_windows(job, executor);
  }
  pool_by_rows(job, executor);
}

}  // namespace

double Job::exact_value(std::int64_t offset, std::int64_t d, std::int64_t h, std::int64_t w) const {
  return dispatch_float(source_type, operation, [&]<class T>(std::type_identity<T>) {
    return pooled_value(*this, static_cast<const T*>(source) + offset, d, h, w);
  });
}

}  // namespace pooling

void adaptive_average_pool(const TensorView& input, const MutableTensorView& output, int axes,
                           const Executor& executor) {
  pooling::check(input, output, axes);
  pooling::run(input, output, axes, false, executor);
}

void adaptive_average_pool_backward(const TensorView& output_gradient,
                                    const MutableTensorView& input_gradient, int axes,
                                    const Executor& executor) {
  pooling::check(input_gradient, output_gradient, axes);
  if (output_gradient.size() > 0) return pooling::run(output_gradient, input_gradient, axes, true, executor);
  // No output, so no gradient: that of a single zero, which is all zero bits in every type.
  static constexpr double zero = 0;
  TensorView zeros(&zero, output_gradient.dtype, output_gradient.shape, output_gradient.strides);
  device::Buffer<double> device_zero;
  if (const auto queue = device::Queue::find(input_gradient.device, executor, pooling::operation)) {
    device_zero = queue->allocate<double>(1);
    queue->clear(device_zero.get(), 1);
    zeros.data = device_zero.get();
  }
  for (int axis = 0; axis < zeros.rank(); ++axis) {
    zeros.strides[axis] = 0;
    if (axis >= zeros.rank() - axes) zeros.shape[axis] = 1;
  }
  pooling::run(zeros, input_gradient, axes, true, executor);
}

}  // namespace bitgauge
