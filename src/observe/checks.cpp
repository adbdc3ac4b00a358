#include "observe/checks.h"

#include <utility>

#include "core/dispatch.h"
#include "core/strided_loop.h"
#include "device/queue.h"

namespace bitgauge::observe {

std::optional<int> resolve_axis(const TensorView& tensor, std::optional<std::int64_t> axis,
                                std::string_view operation) {
  if (!axis) return std::nullopt;
  if (*axis < -tensor.rank() || *axis >= tensor.rank()) {
    fail<ValueError>("{}: a tensor of shape {} has no channel axis {}", operation, to_string(tensor.shape),
                     *axis);
  }
  return static_cast<int>(*axis < 0 ? *axis + tensor.rank() : *axis);
}

std::int64_t channel_count(const TensorView& tensor, std::optional<std::int64_t> axis,
                           std::string_view operation) {
  dispatch_float(tensor.dtype, operation, [](auto) {});
  const std::optional<int> resolved = resolve_axis(tensor, axis, operation);
  return resolved ? tensor.shape[*resolved] : 1;
}

void check(formulas::Levels levels) {
  const auto refuse = [&](std::string_view rule) {
    fail<ValueError>("quant_min and quant_max must {}, but are {} and {}", rule, levels.min, levels.max);
  };
  if (levels.min >= levels.max) refuse("be in increasing order");
  if (levels.min > 0 || levels.max < 0) refuse("include 0");
  if (!std::in_range<std::int32_t>(levels.min) || !std::in_range<std::int32_t>(levels.max))
    refuse("fit an int32");
}

void check_share(double value, std::string_view name) {
  if (!(value >= 0 && value <= 1)) fail<ValueError>("{} must be from 0 to 1, but is {}", name, value);
}

void require_buffer(const TensorView& buffer, DType dtype, std::string_view name,
                    std::optional<std::int64_t> count, Device where) {
  device::require_same(buffer.device, where, name);
  if (buffer.dtype != dtype) {
    fail<TypeError>("{} must be {}, but is {}", name, name_of(dtype), name_of(buffer.dtype));
  }
  if (count && buffer.size() != *count) {
    fail<ValueError>("{} must have {} elements, but has shape {}", name, *count, to_string(buffer.shape));
  }
  if (!is_contiguous(buffer)) fail<ValueError>("{} must be contiguous", name);
}

kernels::Switch switch_of(const std::optional<TensorView>& flag, std::string_view name, Device where) {
  if (!flag) return {};
  require_buffer(*flag, flag->dtype, name, 1, where);
  return {kernels::Switch::Kind::flag, flag->data, static_cast<std::int64_t>(size_of(flag->dtype))};
}

}  // namespace bitgauge::observe
