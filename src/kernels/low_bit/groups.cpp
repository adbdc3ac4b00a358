#include "kernels/low_bit/groups.h"

#include "core/fail.h"
#include "core/strided_loop.h"
#include "kernels/low_bit/job.h"
#include "kernels/queue_for_floats.h"

namespace bitgauge::low_bit {
namespace {

constexpr const char* operation = "fake quantization by group";

/// Checks tensors against the values, and then runs the job.
class Call {
 public:
  Call(const Scheme& scheme, const TensorView& values, std::int64_t groups)
      : job{scheme, values.dtype, groups}, values_(values) {
    if (values.dtype == DType::float64) fail<TypeError>("{}: takes no float64", operation);
    if (groups == 0 || values.size() == 0 || values.size() % groups != 0)
      fail<ValueError>("{}: {} values do not make {} groups", operation, values.size(), groups);
    job.size = values.size() / groups;
  }

  void* like_values(const TensorView& tensor) const { return memory(tensor, values_.dtype, values_.size()); }
  float* by_group(const TensorView& tensor) const {
    return static_cast<float*>(memory(tensor, DType::float32, job.groups));
  }
  std::uint8_t* mask(const TensorView& tensor) const {
    return static_cast<std::uint8_t*>(memory(tensor, DType::uint8, job.groups * mask_bytes(job.size)));
  }

  void run(const Executor& executor) const {
    const auto queue = kernels::queue_for_floats(values_, executor, operation);
    queue ? low_bit::run(job, *queue) : low_bit::run(job, executor);
  }

  Job job;

 private:
  void* memory(const TensorView& tensor, DType dtype, std::int64_t size) const {
    device::require_same(tensor.device, values_.device, "fake quantization by group: a scale or a result");
    if (tensor.dtype != dtype || tensor.size() != size || !is_contiguous(tensor)) {
      fail<ValueError>("{}: needs {} contiguous values of {}, but got {} of shape {}", operation, size,
                       name_of(dtype), name_of(tensor.dtype), to_string(tensor.shape));
    }
    return const_cast<void*>(tensor.data);
  }

  const TensorView& values_;
};

}  // namespace

void round_groups(const Scheme& scheme, const Forward& tensors, const Executor& executor) {
  Call call(scheme, tensors.input, tensors.scales.size());
  call.job.input = call.like_values(tensors.input);
  call.job.output = call.like_values(tensors.output);
  call.job.scales = call.by_group(tensors.scales);
  call.job.zeros = call.by_group(tensors.zeros);
  if (tensors.inside) call.job.inside = call.mask(*tensors.inside);
  call.run(executor);
}

void differentiate_groups(const Scheme& scheme, const Backward& tensors, const Executor& executor) {
  Call call(scheme, tensors.gradient, tensors.scales.size());
  call.job.gradient = call.like_values(tensors.gradient);
  call.job.output = call.like_values(tensors.of_input);
  call.job.scales = call.by_group(tensors.scales);
  call.job.zeros = call.by_group(tensors.zeros);
  if (tensors.of_scales) call.job.of_scales = call.by_group(*tensors.of_scales);
  if (tensors.of_zeros) call.job.of_zeros = call.by_group(*tensors.of_zeros);
  if (tensors.saved.dtype == DType::uint8 && scheme.is_masked() && !tensors.of_scales && !tensors.of_zeros) {
    call.job.inside = call.mask(tensors.saved);
  } else {
    call.job.input = call.like_values(tensors.saved);
  }
  call.run(executor);
}

}  // namespace bitgauge::low_bit
