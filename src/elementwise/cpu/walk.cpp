#include "elementwise/cpu/walk.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/dispatch.h"
#include "elementwise/cpu/copies.h"

namespace bitgauge::elementwise {
namespace {

/// Rows shorter than this are not worth a call of the kernel each.
constexpr std::int64_t min_row = 32;
/// All the buffers together stay within the first-level cache.
constexpr std::int64_t buffer_bytes = 16384;
static_assert(buffer_bytes >= Function::max_operands * max_lanes * std::int64_t{sizeof(double)});

template <class Real>
auto copy_for(const Stream& stream) {
  if (stream.role == Stream::Role::add) return &accumulate<Real>;
  return dispatch_float(stream.dtype, "elementwise", [&]<class Stored>(std::type_identity<Stored>) {
    return stream.role == Stream::Role::read ? &gather<Real, Stored> : &scatter<Real, Stored>;
  });
}

}  // namespace

struct Walk::Scratch {
  alignas(64) std::array<std::byte, buffer_bytes> buffers;
  alignas(64) std::array<std::array<std::byte, max_lanes * sizeof(double)>, Function::max_operands> tails;
  std::array<void*, Function::max_operands> pointers;
};

Walk::Walk(KernelCache& kernels, DType arithmetic, const Dims& shape, std::span<const Stream> streams)
    : streams_(streams),
      loop_(loop_over(shape, streams)),
      by_rows_(loop_.run_length() >= std::min(min_row, loop_.size())),
      arithmetic_bytes_(static_cast<std::int64_t>(size_of(arithmetic))),
      block_(buffer_bytes / arithmetic_bytes_ / std::ssize(streams) / max_lanes * max_lanes) {
  const Dims leader = by_rows_ ? Dims() : leading_strides(shape, streams);
  Signature signature{arithmetic};
  signature.operands.reserve(streams.size());
  plans_.reserve(streams.size());
  for (int k = 0; k < std::ssize(streams); ++k) {
    const Stream& stream = streams[k];
    Route route = route_of(k, shape, leader);
    if (route == Route::direct && stream.dtype == DType::float16 && !kernels.target().converts_float16) {
      route = Route::buffered;
    }
    buffered_ |= route == Route::buffered;
    plans_.push_back({route,
                      arithmetic == DType::float64 ? copy_for<double>(stream) : copy_for<float>(stream),
                      loop_.run_stride(k + 1), static_cast<std::int64_t>(size_of(stream.dtype))});
    signature.operands.push_back({route == Route::number ? Operand::Kind::number : Operand::Kind::tensor,
                                  route == Route::direct ? stream.dtype : arithmetic});
  }
  kernel_ = &kernels.get(signature);
}

Walk::Route Walk::route_of(int operand, const Dims& shape, const Dims& leader) const {
  const Stream& stream = streams_[operand];
  if (stream.role == Stream::Role::add) return Route::buffered;
  const bool reading = stream.role == Stream::Role::read;
  if (by_rows_) {
    const std::int64_t stride = loop_.run_stride(operand + 1);
    return stride == 1 ? Route::direct : stride == 0 && reading ? Route::number : Route::buffered;
  }
  // A block spans many rows, so only a tensor that is one row, in the order of the walk, can stay where it
  // is.
  const StridedLoop alone(shape, std::array{leader, stream.strides});
  if (alone.run_length() == alone.size() && alone.run_stride(1) == 1) return Route::direct;
  const bool constant = std::ranges::all_of(stream.strides, [](std::int64_t stride) { return stride == 0; });
  return constant && reading ? Route::number : Route::buffered;
}

void Walk::run(std::int64_t begin, std::int64_t end) const {
  Scratch scratch;
  for (std::size_t k = 0; k < plans_.size(); ++k) {
    scratch.pointers[k] = scratch.buffers.data() + k * block_ * arithmetic_bytes_;
  }
  if (by_rows_) {
    run_by_rows(scratch, begin, end);
  } else {
    run_across_rows(scratch, begin, end);
  }
}

void Walk::run_by_rows(Scratch& scratch, std::int64_t begin, std::int64_t end) const {
  loop_.for_each_run(begin, end, [&](std::span<const std::int64_t> offsets, std::int64_t length) {
    const std::int64_t step = buffered_ ? block_ : length;
    for (std::int64_t done = 0; done < length; done += step) {
      const std::int64_t count = std::min(step, length - done);
      for (std::size_t k = 0; k < plans_.size(); ++k) {
        const Plan& plan = plans_[k];
        std::byte* row = streams_[k].data + offsets[k + 1] * plan.element_bytes;
        if (plan.route == Route::direct) scratch.pointers[k] = row + done * plan.element_bytes;
        if (plan.route == Route::number) plan.copy(scratch.pointers[k], row, 0, 1);
      }
      if (buffered_) transfer(scratch, true, offsets, done, 0, count);
      call(scratch, count);
      if (buffered_) transfer(scratch, false, offsets, done, 0, count);
    }
  });
}

void Walk::run_across_rows(Scratch& scratch, std::int64_t begin, std::int64_t end) const {
  for (; begin < end; begin += block_) {
    const std::int64_t count = std::min(block_, end - begin);
    std::array<bool, 2> needed{};  // Writing, and reading.
    for (std::size_t k = 0; k < plans_.size(); ++k) {
      const Plan& plan = plans_[k];
      if (plan.route == Route::direct) scratch.pointers[k] = streams_[k].data + begin * plan.element_bytes;
      if (plan.route == Route::number) plan.copy(scratch.pointers[k], streams_[k].data, 0, 1);
      if (plan.route == Route::buffered) needed[streams_[k].role == Stream::Role::read] = true;
    }
    const auto transfer_rows = [&](bool reading) {
      if (!needed[reading]) return;
      std::int64_t at = 0;
      loop_.for_each_run(begin, begin + count,
                         [&](std::span<const std::int64_t> offsets, std::int64_t length) {
                           transfer(scratch, reading, offsets, 0, at, length);
                           at += length;
                         });
    };
    transfer_rows(true);
    call(scratch, count);
    transfer_rows(false);
  }
}

/// Moves `count` elements between each row, from its element `skip`, and its buffer, from element `at`.
void Walk::transfer(Scratch& scratch, bool reading, std::span<const std::int64_t> offsets, std::int64_t skip,
                    std::int64_t at, std::int64_t count) const {
  for (std::size_t k = 0; k < plans_.size(); ++k) {
    const Plan& plan = plans_[k];
    if (plan.route != Route::buffered || (streams_[k].role == Stream::Role::read) != reading) continue;
    plan.copy(static_cast<std::byte*>(scratch.pointers[k]) + at * arithmetic_bytes_,
              streams_[k].data + (offsets[k + 1] + skip * plan.stride) * plan.element_bytes, plan.stride,
              count);
  }
}

// The kernel has no code for a partial vector, which halves the time to compile it. The last elements take
// one more call, on padded copies.
void Walk::call(Scratch& scratch, std::int64_t count) const {
  const std::int64_t rest = count & (kernel_->lanes - 1);
  const std::int64_t whole = count - rest;
  if (whole > 0) kernel_->code.entry(scratch.pointers.data(), whole);
  if (rest == 0) return;

  std::array<void*, Function::max_operands> padded;
  const auto each_tail = [&](bool reading, const auto& move) {
    for (std::size_t k = 0; k < plans_.size(); ++k) {
      if (plans_[k].route == Route::number || (streams_[k].role == Stream::Role::read) != reading) continue;
      const std::int64_t bytes =
          plans_[k].route == Route::direct ? plans_[k].element_bytes : arithmetic_bytes_;
      move(scratch.tails[k], static_cast<std::byte*>(scratch.pointers[k]) + whole * bytes, rest * bytes);
    }
  };
  for (std::size_t k = 0; k < plans_.size(); ++k) {
    padded[k] = plans_[k].route == Route::number ? scratch.pointers[k] : scratch.tails[k].data();
  }
  each_tail(true, [](auto& tail, const std::byte* from, std::int64_t bytes) {
    tail = {};
    std::memcpy(tail.data(), from, bytes);
  });
  kernel_->code.entry(padded.data(), kernel_->lanes);
  each_tail(false,
            [](const auto& tail, std::byte* to, std::int64_t bytes) { std::memcpy(to, tail.data(), bytes); });
}

}  // namespace bitgauge::elementwise
