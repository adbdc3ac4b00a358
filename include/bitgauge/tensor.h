#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

namespace bitgauge {

enum class DType : std::uint8_t {
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  boolean,
};

/// The bytes that one element takes.
std::size_t size_of(DType dtype);
/// The name that NumPy and PyTorch use, such as "float32".
std::string_view name_of(DType dtype);

/// Where a tensor's memory is.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// A shape, or strides in elements. It never allocates; more than `max_rank` axes throw ValueError.
class Dims {
 public:
  static constexpr int max_rank = 16;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  void push_back(std::int64_t value);
  std::int64_t& operator[](int axis) { return values_[axis]; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }

  bool operator==(const Dims&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// The number of elements. Throws ValueError if an axis is negative or the product overflows.
std::int64_t element_count(const Dims& shape);
/// Row-major strides.
Dims contiguous_strides(const Dims& shape);

/// A strided view of memory that someone else owns. Strides count elements and may be zero or negative.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;
  DType dtype = DType::float32;
  Dims shape;
  Dims strides;
  Device device;

  BasicTensorView() = default;
  BasicTensorView(Void* data, DType dtype, const Dims& shape, const Dims& strides, Device device = {})
      : data(data), dtype(dtype), shape(shape), strides(strides), device(device) {}
  /// A contiguous tensor on the CPU.
  BasicTensorView(Void* data, DType dtype, const Dims& shape)
      : BasicTensorView(data, dtype, shape, contiguous_strides(shape)) {}
  /// A writable view converts to a read-only one.
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  BasicTensorView(const BasicTensorView<Other>& other)
      : BasicTensorView(other.data, other.dtype, other.shape, other.strides, other.device) {}

  int rank() const { return shape.size(); }
  std::int64_t size() const { return element_count(shape); }
  template <class T>
  auto* as() const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data);
  }
};

using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

/// A contiguous tensor on the CPU that owns its memory.
class Tensor {
 public:
  Tensor() = default;
  /// The elements start out uninitialised.
  Tensor(DType dtype, const Dims& shape);

  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  std::span<std::byte> bytes() { return {memory_.get(), byte_count_}; }
  std::span<const std::byte> bytes() const { return {memory_.get(), byte_count_}; }
  MutableTensorView view() { return {memory_.get(), dtype_, shape_}; }
  TensorView view() const { return {memory_.get(), dtype_, shape_}; }

 private:
  DType dtype_ = DType::float32;
  Dims shape_{0};
  std::size_t byte_count_ = 0;
  std::unique_ptr<std::byte[]> memory_;
};

}  // namespace bitgauge
