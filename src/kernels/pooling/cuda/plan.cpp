// Picks the kernel for a job, and how its threads share the work.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <optional>

#include "device/elements.h"
#include "device/skeletons.h"
#include "kernels/pooling/cuda/kernels.h"

namespace bitgauge::pooling::cuda {
namespace {

using device::block_threads;
using device::divide_up;

/// Outermost first.
constexpr std::array all_axes{&Geometry::batch,  &Geometry::planes, &Geometry::depth,
                              &Geometry::height, &Geometry::width,  &Geometry::inner};

/// The length and stride of an axis in one of the two tensors.
struct Side {
  std::int64_t Axis::* length;
  std::int64_t Axis::* stride;
};
constexpr Side source_side{&Axis::source, &Axis::source_stride};
constexpr Side target_side{&Axis::target, &Axis::target_stride};

std::int64_t pack_size(DType dtype) { return 16 / static_cast<std::int64_t>(size_of(dtype)); }

/// Whether one of the tensors consists of aligned packs along the axis `along`.
bool has_packs(const Job& job, const Side& side, Axis Geometry::* along) {
  const bool is_source = side.length == source_side.length;
  const std::int64_t n = pack_size(is_source ? job.source_type : job.target_type);
  return device::is_aligned(is_source ? job.source : job.target) &&
         std::ranges::all_of(all_axes, [&](Axis Geometry::* member) {
           const std::int64_t length = (job.*member).*side.length, stride = (job.*member).*side.stride;
           return member == along ? stride == 1 && length % n == 0 : length == 1 || stride % n == 0;
         });
}

/// Whether every offset, count and product that a kernel forms is below `limit`. Doubles cannot overflow
/// here.
bool fits(const Geometry& job, std::int64_t limit) {
  const auto size = [](std::int64_t value) { return std::abs(static_cast<double>(value)); };
  double work = 1, source_extent = 0, target_extent = 0, product = 0;
  for (const auto member : all_axes) {
    const Axis& axis = job.*member;
    work *= size(axis.target) * size(std::min(axis.source, axis.longest_window()));
    source_extent += size(axis.source - 1) * size(axis.source_stride);
    target_extent += size(axis.target - 1) * size(axis.target_stride);
  }
  for (const Axis* axis : {&job.depth, &job.height, &job.width})
    product = std::max(product, size(axis->source) * size(axis->target));
  return std::max({work, source_extent, target_extent, product}) < size(limit);
}

/// The samples or planes from `begin` up to `end`.
Job part_of(Job job, Axis Geometry::* member, std::int64_t begin, std::int64_t end) {
  Axis& axis = job.*member;
  const auto bytes = [](DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); };
  job.source =
      static_cast<const std::byte*>(job.source) + begin * axis.source_stride * bytes(job.source_type);
  job.target = static_cast<std::byte*>(job.target) + begin * axis.target_stride * bytes(job.target_type);
  axis.source = axis.target = end - begin;
  return job;
}

/// How many threads should share each of `sums` sums of `terms` terms.
std::int64_t lanes_for(std::int64_t sums, std::int64_t terms) {
  return std::max(divide_up(terms, longest_chain), std::min(terms / load_batch, enough_threads / sums));
}

std::optional<Tiling> tiling_of(const Job& job) {
  // A slot takes up to 32 bytes of shared memory. One thread joins the lanes, and one sums along a window.
  constexpr std::int64_t most_slots = 1024, most_lanes = 24, widest_window = 256;
  if (job.width.longest_window() > widest_window || !has_packs(job, source_side, &Geometry::width)) return {};
  Geometry column = job;
  column.width = {};
  const std::int64_t packs = job.width.source / pack_size(job.source_type), terms = largest_window(column);
  const std::int64_t room = std::min(most_lanes, most_slots / packs);
  if (divide_up(terms, longest_chain) > room) return {};

  std::int64_t lanes = std::min(room, lanes_for(target_count(column) * packs, terms));
  const std::int64_t rows = std::max<std::int64_t>(1, block_threads / (packs * lanes));
  // Threads that would idle become further lanes.
  const std::int64_t threads = divide_up(packs * lanes, block_threads) * block_threads;
  lanes = std::max(lanes, std::min({room, terms / load_batch, threads / (packs * rows)}));
  return Tiling{static_cast<int>(rows), static_cast<int>(lanes)};
}

/// The same job with a contiguous float64 target that is `pieces` times as wide, and has yet to be allocated.
Job with_wide_target(Job job, std::int64_t pieces) {
  job.target_type = DType::float64;
  std::int64_t stride = 1;
  for (auto member = all_axes.rbegin(); member != all_axes.rend(); ++member) {
    Axis& axis = job.**member;
    axis.target_stride = stride;
    stride *= axis.target * (*member == &Geometry::width ? pieces : 1);
  }
  return job;
}

/// The job with its lengths in packs.
Job packed(Job job, Packing packing) {
  const std::int64_t n = pack_size(job.source_type);
  if (packing == Packing::width) job.width = {job.width.source / n, 1, n, job.width.target_stride};
  if (packing == Packing::channels)
    job.inner = {job.inner.source / n, job.inner.target / n, n, job.inner.target_stride * n};
  return job;
}

void gather_in_pieces(const device::Queue& queue, const Job& job, Gathering plan, std::int64_t limit) {
  const Job units = packed(job, plan.packing);
  const std::int64_t terms = largest_window(units), wanted = lanes_for(target_count(units), terms);
  // Neighbouring threads take neighbouring channels, enough of them to use the memory that a load fetches.
  const std::uint64_t side_by_side = std::bit_ceil<std::uint64_t>(
      std::min<std::int64_t>(units.inner.target, plan.packing == Packing::none ? 32 : 8));
  const std::uint64_t threads = std::bit_floor<std::uint64_t>(queue.grid({1, block_threads}).threads);
  plan.lanes = std::min<std::int64_t>(wanted, std::max<std::uint64_t>(threads / side_by_side, 1));
  // A second launch is not worth it merely to fill the GPU.
  if (terms <= plan.lanes * longest_chain) {
    plan.stores_packs = plan.packing == Packing::channels && job.source_type == job.target_type &&
                        has_packs(job, target_side, &Geometry::inner);
    return gather(queue, units, plan);
  }

  plan.pieces = divide_up(wanted, plan.lanes);
  const auto scratch = queue.allocate<double>(target_count(job) * plan.pieces);
  Job first = with_wide_target(job, plan.pieces);
  first.target = scratch.get();
  gather(queue, packed(first, plan.packing), plan);

  // Averaging the pieces is another pooling.
  Job second = job;
  second.backward = false;
  second.source = scratch.get();
  second.source_type = DType::float64;
  for (const auto member : all_axes) {
    (second.*member).source = (job.*member).target;
    (second.*member).source_stride = (first.*member).target_stride;
  }
  second.width.source *= plan.pieces;
  pool(queue, second, limit);
}

}  // namespace

void pool(const device::Queue& queue, const Job& job, std::int64_t limit) {
  if (!fits(job, limit)) {
    const Job plane = part_of(part_of(job, &Geometry::batch, 0, 1), &Geometry::planes, 0, 1);
    if (!fits(plane, limit)) return gather_in_pieces(queue, job, {.narrow = false}, limit);
    // Two launches with 32-bit indices beat one with 64.
    const auto member = job.batch.source > 1 ? &Geometry::batch : &Geometry::planes;
    const std::int64_t length = (job.*member).source;
    pool(queue, part_of(job, member, 0, length / 2), limit);
    return pool(queue, part_of(job, member, length / 2, length), limit);
  }

  Packing packing = Packing::none;
  if (job.inner.source > 1) {
    if (has_packs(job, source_side, &Geometry::inner)) packing = Packing::channels;
  } else if (job.backward) {
    if (job.source_type == job.target_type && largest_window(job) <= longest_chain)
      return spread(queue, job, has_packs(job, target_side, &Geometry::width));
  } else if (job.width.target == 1 && has_packs(job, source_side, &Geometry::width)) {
    packing = Packing::width;
  } else if (const std::optional<Tiling> tiling = tiling_of(job)) {
    return pool_tiles(queue, job, *tiling);
  }
  gather_in_pieces(queue, job, {.packing = packing}, limit);
}

}  // namespace bitgauge::pooling::cuda
