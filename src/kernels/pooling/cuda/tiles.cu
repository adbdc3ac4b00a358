// Forward over rows of packs: columns are summed into shared memory, and then the windows along them.
#include "device/skeletons.h"
#include "kernels/pooling/cuda/windows.h"

namespace bitgauge::pooling::cuda {
namespace {

template <class T>
struct TileKernel {
  using Real = Accumulate<T>;
  static constexpr int threads = device::block_threads;
  static constexpr int n = device::pack_size<T>;

  /// Shared memory holds these in the shape [rows, lanes, packs], and then a Row for each row.
  struct alignas(16) Slot {
    std::array<Real, n> sums;
  };
  struct Row {
    int target_offset;
    int source_rows;
  };

  const T* source;
  void* target;
  DType target_type;
  FastAxis<int> batch, planes, depth, height, width;
  Divisor<int> packs, lanes;
  int tile_rows;
  int all_rows;
  Real scale;

  BITGAUGE_HOST_DEVICE void sum_columns(int first_row, int index, Slot* slots, Row* rows) const {
    int row = index;
    const int pack = packs.take(row), lane = lanes.take(row);
    int rest = first_row + row;
    const int h = height.target.take(rest), d = depth.target.take(rest), plane = planes.target.take(rest);
    const Span<int> lines = height.window(h), slices = depth.window(d);
    if (pack == 0 && lane == 0) {
      rows[row] = {rest * batch.target_stride + plane * planes.target_stride + d * depth.target_stride +
                       h * height.target_stride,
                   lines.length * slices.length};
    }
    const T* const corner =
        source + (rest * batch.source_stride + plane * planes.source_stride +
                  slices.begin * depth.source_stride + lines.begin * height.source_stride + pack * n);
    using Point = std::array<int, 2>;
    Slot slot{};
    Share<int, 2>({lines.length, slices.length}, lane, lanes.value())
        .add(
            slot.sums, corner,
            [&](const Point& at) { return at[0] * height.source_stride + at[1] * depth.source_stride; },
            [&](const Point&) { return scale; });
    slots[index] = slot;
  }

  /// The first lane of a row, as one number for each column.
  BITGAUGE_HOST_DEVICE Real* columns_of(Slot* slots, int row) const {
    return reinterpret_cast<Real*>(slots + row * lanes.value() * packs.value());
  }

  BITGAUGE_HOST_DEVICE void join_lanes(int index, Slot* slots) const {
    const int x = width.source.take(index);
    Real* const column = columns_of(slots, index) + x;
    Real sum = 0;
    for (int lane = 0; lane < lanes.value(); ++lane) sum += column[lane * width.source.value()];
    *column = sum;
  }

  BITGAUGE_HOST_DEVICE void sum_window(int index, Slot* slots, const Row* rows) const {
    const int w = width.target.take(index);
    const Span<int> window = width.window(w);
    const Real* const columns = columns_of(slots, index) + window.begin;
    double sum = 0;  // The chains before this one have used up the roundings that float32 may have.
    for (int x = 0; x < window.length; ++x) sum += columns[x];
    store(target, target_type, rows[index].target_offset + w * width.target_stride, static_cast<Real>(sum),
          scale * static_cast<Real>(window.length * rows[index].source_rows));
  }

  BITGAUGE_HOST_DEVICE void operator()(const device::Block& block) const {
    const int row_slots = lanes.value() * packs.value();
    auto* const slots = static_cast<Slot*>(block.shared);
    auto* const rows = reinterpret_cast<Row*>(slots + tile_rows * row_slots);
    const auto step = [&](int count, const auto& work) {
      block.step([&](int thread) {
        BITGAUGE_NO_UNROLL
        for (int index = thread; index < count; index += block.grid.threads) work(index);
      });
    };
    for (int first = block.index * tile_rows; first < all_rows; first += block.grid.blocks * tile_rows) {
      const int count = all_rows - first < tile_rows ? all_rows - first : tile_rows;
      step(count * row_slots, [&](int index) { sum_columns(first, index, slots, rows); });
      if (lanes.value() > 1) step(count * width.source.value(), [&](int index) { join_lanes(index, slots); });
      step(count * width.target.value(), [&](int index) { sum_window(index, slots, rows); });
    }
  }
};

}  // namespace

void pool_tiles(const device::Queue& queue, const Job& job, const Tiling& plan) {
  device::with_float_type(job.source_type, [&]<class T>(std::type_identity<T>) {
    using Kernel = TileKernel<T>;
    const std::int64_t packs = job.width.source / Kernel::n, rows = target_count(job) / job.width.target;
    const Kernel kernel{static_cast<const T*>(job.source),
                        job.target,
                        job.target_type,
                        job.batch,
                        job.planes,
                        job.depth,
                        job.height,
                        job.width,
                        Divisor<int>(packs),
                        Divisor<int>(plan.lanes),
                        plan.rows,
                        static_cast<int>(rows),
                        scale_for<Accumulate<T>>(largest_window(job))};
    const std::size_t row_bytes =
        plan.lanes * packs * sizeof(typename Kernel::Slot) + sizeof(typename Kernel::Row);
    device::launch(queue, queue.grid({device::blocks_for(rows, plan.rows), Kernel::threads}),
                   plan.rows * row_bytes, kernel);
  });
}

}  // namespace bitgauge::pooling::cuda
