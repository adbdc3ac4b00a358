// Lets a kernel that maps dense memory to dense memory take operands of any strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/strided_loop.h"

namespace bitgauge::kernels {

inline constexpr std::int64_t stage_size = 512;

/// One operand's part of a run, seen as dense memory: in place if its stride is 1, and otherwise through a
/// buffer of `stage_size` elements. A const `T` is read at once; any other is written back on destruction.
template <class T>
class Staged {
 public:
  Staged(T* data, std::int64_t count, std::int64_t stride) : data_(data), count_(count), stride_(stride) {
    if constexpr (std::is_const_v<T>) {
      for (std::int64_t k = 0; stride != 1 && k < count; ++k) buffer_[k] = data[k * stride];
    }
  }
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  ~Staged() {
    if constexpr (!std::is_const_v<T>) {
      for (std::int64_t k = 0; stride_ != 1 && k < count_; ++k) data_[k * stride_] = buffer_[k];
    }
  }

  T* get() { return stride_ == 1 ? data_ : buffer_.data(); }

 private:
  T* data_;
  std::int64_t count_;
  std::int64_t stride_;
  std::array<std::remove_const_t<T>, stage_size> buffer_;
};

/// Like `loop.for_each_run`, but calls `body(offset_of, count)` with pieces short enough for Staged unless
/// the first `staged` operands are all dense. `offset_of(k)` is where the piece starts in operand k.
template <class Body>
void for_each_piece(const StridedLoop& loop, int staged, std::int64_t begin, std::int64_t end,
                    const Body& body) {
  std::int64_t longest = loop.run_length();
  for (int operand = 0; operand < staged; ++operand) {
    if (loop.run_stride(operand) != 1) longest = stage_size;
  }
  loop.for_each_run(begin, end, [&](auto offsets, std::int64_t count) {
    for (std::int64_t done = 0; done < count; done += longest) {
      body([&](int operand) { return offsets[operand] + done * loop.run_stride(operand); },
           std::min(longest, count - done));
    }
  });
}

}  // namespace bitgauge::kernels
