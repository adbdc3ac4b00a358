#include "runtime/inputs.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/fail.h"
#include "core/strided_loop.h"
#include "data/batching.h"

namespace bitgauge::runtime {

std::string describe_inputs(std::span<const InputSpec> inputs) {
  std::string text;
  for (const InputSpec& input : inputs) {
    text += fmt::format("{}{} ({} {})", text.empty() ? "" : ", ", quote(input.name), name_of(input.dtype),
                        input.shape ? data::shape_text(*input.shape) : "of any shape");
  }
  return text;
}

bool fits(const InputSpec& input, const Dims& shape) {
  return !input.shape || data::fits(shape, *input.shape);
}

void check_on_host(const InputSpec& input, const TensorView& tensor) {
  if (tensor.device.kind != Device::Kind::cpu) {
    fail<TypeError>("input {} needs a tensor on the CPU, but got one on cuda:{}", quote(input.name),
                    tensor.device.index);
  }
}

void check_input(const InputSpec& input, const TensorView& tensor) {
  check_on_host(input, tensor);
  if (tensor.dtype != input.dtype) {
    fail<TypeError>("input {} needs {}, but got {}", quote(input.name), name_of(input.dtype),
                    name_of(tensor.dtype));
  }
  if (!fits(input, tensor.shape)) {
    fail<ValueError>("input {} needs shape {}, but got {}", quote(input.name),
                     data::shape_text(input.shape.value_or(Dims())), to_string(tensor.shape));
  }
}

Tensor contiguous_copy(const TensorView& tensor) {
  Tensor copy(tensor.dtype, tensor.shape);
  const std::array strides{contiguous_strides(tensor.shape), tensor.strides};
  const StridedLoop loop(tensor.shape, strides);
  const auto size = static_cast<std::int64_t>(size_of(tensor.dtype));
  const std::int64_t step = loop.run_stride(1) * size;
  loop.for_each_run(0, loop.size(), [&](std::span<const std::int64_t> offsets, std::int64_t count) {
    std::byte* const to = copy.bytes().data() + offsets[0] * size;
    const std::byte* const from = tensor.as<std::byte>() + offsets[1] * size;
    if (step == size) {
      std::memcpy(to, from, count * size);
    } else if (size == sizeof(float)) {  // A constant size makes the usual case a plain move.
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, from + i * step, sizeof(float));
    } else {
      for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * size, from + i * step, size);
    }
  });
  return copy;
}

std::vector<TensorView> views_of(std::span<const Tensor> tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), [](const Tensor& tensor) { return tensor.view(); });
  return views;
}

Tensor take_rows(const Tensor& tensor, std::int64_t first, std::int64_t rows) {
  const std::int64_t held = tensor.shape()[0];
  Tensor taken(tensor.dtype(), data::with_first_axis(rows, data::without_axis(tensor.shape(), 0)));
  const std::size_t row_bytes = tensor.bytes().size() / held;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::ranges::copy(tensor.bytes().subspan((first + row) % held * row_bytes, row_bytes),
                      taken.bytes().data() + row * row_bytes);
  }
  return taken;
}

}  // namespace bitgauge::runtime
