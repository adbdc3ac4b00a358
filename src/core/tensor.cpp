#include "bitgauge/tensor.h"

#include <algorithm>

#include "core/fail.h"

namespace bitgauge {
namespace {

struct TypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of DType.
constexpr auto type_facts = std::to_array<TypeFacts>({{"float16", 2},
                                                      {"bfloat16", 2},
                                                      {"float32", 4},
                                                      {"float64", 8},
                                                      {"int8", 1},
                                                      {"uint8", 1},
                                                      {"int16", 2},
                                                      {"uint16", 2},
                                                      {"int32", 4},
                                                      {"uint32", 4},
                                                      {"int64", 8},
                                                      {"uint64", 8},
                                                      {"bool", 1}});

}  // namespace

std::size_t size_of(DType dtype) { return type_facts.at(static_cast<std::size_t>(dtype)).size; }

std::string_view name_of(DType dtype) { return type_facts.at(static_cast<std::size_t>(dtype)).name; }

Dims::Dims(std::span<const std::int64_t> values) {
  for (const std::int64_t value : values) push_back(value);
}

void Dims::push_back(std::int64_t value) {
  if (size_ == max_rank) fail<ValueError>("a tensor may have at most {} axes", max_rank);
  values_[size_++] = value;
}

std::int64_t element_count(const Dims& shape) {
  std::int64_t count = 1;
  for (const std::int64_t length : shape) {
    if (length < 0) fail<ValueError>("shape {} has a negative axis", to_string(shape));
    if (__builtin_mul_overflow(count, length, &count)) {
      fail<ValueError>("shape {} has more than 2^63 elements", to_string(shape));
    }
  }
  return count;
}

Dims contiguous_strides(const Dims& shape) {
  Dims strides = shape;
  std::uint64_t stride = 1;  // Unsigned: only an invalid or empty shape can wrap, and its strides go unused.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

Tensor::Tensor(DType dtype, const Dims& shape) : dtype_(dtype), shape_(shape) {
  if (__builtin_mul_overflow(element_count(shape), size_of(dtype), &byte_count_)) {
    fail<ValueError>("a {} tensor of shape {} does not fit in memory", name_of(dtype), to_string(shape));
  }
  memory_ = std::make_unique_for_overwrite<std::byte[]>(byte_count_);
}

}  // namespace bitgauge
