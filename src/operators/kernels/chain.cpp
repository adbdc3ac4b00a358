// Each step takes one pass over a block that stays in the first-level cache, so the choice of a step is made
// once for a few hundred vectors. A pass goes down the rows, with the factors of its channels in registers.
#include "operators/kernels/chain.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/kernels/chain.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "operators/kernels/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bitgauge::operators::HWY_NAMESPACE {
namespace {

constexpr std::int64_t block_values = 2048;
/// With more, the rows of a wide tensor would push each other out of the cache.
constexpr std::int64_t most_columns = 256;
constexpr std::array<float, most_columns> zeros{};
/// So many rows are narrowed to bytes together, which fills a register.
constexpr int together = 4;

/// Unrolled at once, or the compiler keeps the rows in memory.
template <class Body>
HWY_INLINE void each_row(const Body& body) {
  body(0), body(1), body(2), body(3);
}

/// Reads the table as 64 words, which four AVX-512 registers hold.
HWY_INLINE Vector look_up(const std::uint8_t* table, Vector x) {
  const IntegerTag d;
  const auto* words = reinterpret_cast<const std::int32_t*>(table);
  const Integers index = hn::ConvertInRangeTo(d, x);
  const auto bits = [&](int mask) HWY_ATTR { return hn::And(index, hn::Set(d, mask)); };
#if HWY_TARGET <= HWY_AVX3
  const auto places = hn::IndicesFromVec(d, hn::ShiftRight<2>(bits(127)));
  const auto half = [&](int first) HWY_ATTR {
    return hn::TwoTablesLookupLanes(d, hn::LoadU(d, words + first), hn::LoadU(d, words + first + 16), places);
  };
  const Integers word = hn::IfThenElse(hn::TestBit(index, hn::Set(d, 128)), half(32), half(0));
#else
  const Integers word = hn::GatherIndex(d, words, hn::ShiftRight<2>(bits(255)));
#endif
  return hn::ConvertTo(Tag(), hn::And(hn::Shr(word, hn::ShiftLeft<3>(bits(3))), hn::Set(d, 255)));
}

template <class Store>
HWY_INLINE void narrow(const Vector (&x)[together], std::int16_t zero, const Store& store) {
  const hn::Repartition<std::int16_t, Tag> words;
  const hn::Repartition<std::uint8_t, Tag> bytes;
  const hn::Half<decltype(bytes)> half;
  const auto pack = [](auto to, auto first, auto second) HWY_ATTR {
    return HWY_ARCH_X86 ? hn::ReorderDemote2To(to, first, second) : hn::OrderedDemote2To(to, first, second);
  };
  const auto two = [&](int row) HWY_ATTR {
    return hn::SaturatedAdd(pack(words, hn::NearestIntInRange(IntegerTag(), x[row]),
                                 hn::NearestIntInRange(IntegerTag(), x[row + 1])),
                            hn::Set(words, zero));
  };
  auto four = pack(bytes, two(0), two(2));
  if constexpr (HWY_ARCH_X86 && lanes > together) {
    // x86 packs within each 16 bytes, which then hold four columns of every row.
    static constexpr auto order = [] {
      std::array<std::int32_t, lanes> places{};
      for (int at = 0; at < lanes; ++at) places[at] = at % (lanes / 4) * 4 + at / (lanes / 4);
      return places;
    }();
    four = hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(IntegerTag(), four),
                                                   hn::SetTableIndices(IntegerTag(), order.data())));
  }
  store(0, hn::LowerHalf(ByteTag(), hn::LowerHalf(half, four)));
  store(1, hn::UpperHalf(ByteTag(), hn::LowerHalf(half, four)));
  store(2, hn::LowerHalf(ByteTag(), hn::UpperHalf(half, four)));
  store(3, hn::UpperHalf(ByteTag(), hn::UpperHalf(half, four)));
}

/// One step on one block. Each pointer is to the block's first value.
struct Pass {
  Tile from;
  const float* scales;
  const float* shifts;
  /// Where the result goes, if anywhere: to the next step, to a later one, and to a tensor.
  float* next;
  float* kept;
  std::int64_t width;
  void* output;
  std::int64_t channels;
  float zero;
  /// If not null, the chain's last step is taken in the same pass, and `output` and `zero` are that step's.
  const Step* rounding;
  std::int64_t to_next_factors;
};

/// `function` gets a vector, its row and column, and how many of its lanes count.
template <class Output, bool rounds, class Function>
HWY_NOINLINE HWY_FLATTEN void run_rows(const Pass& given, const Function function) {
  // A copy of its own, or each store of bytes would make the compiler read it again.
  const Pass pass = given;
  const Tag d;
  const Vector high = all(rounds ? pass.rounding->high : 0);
  const auto zero = static_cast<std::int16_t>(pass.zero);
  for (std::int64_t column = 0; column < pass.from.columns; column += lanes) {
    const Vector scale = hn::LoadU(d, pass.scales + column);
    const Vector shift = hn::LoadU(d, pass.shifts + column);
    const Vector last_scale = rounds ? hn::LoadU(d, pass.scales + pass.to_next_factors + column) : scale;
    const Vector last_shift = rounds ? hn::LoadU(d, pass.shifts + pass.to_next_factors + column) : shift;
    const auto run_four = [&](auto is_whole, std::int64_t first) HWY_ATTR {
      const std::int64_t count = is_whole ? lanes : std::min(lanes, pass.from.columns - column);
      const std::int64_t rows = is_whole ? together : pass.from.rows - first;
      Vector x[together];
      each_row([&](int at) HWY_ATTR {
        const std::int64_t row = first + (at < rows ? at : 0);
        x[at] = function(
            hn::MulAdd(hn::LoadU(d, pass.from.values + row * pass.from.stride + column), scale, shift), row,
            column, count);
        if constexpr (rounds) x[at] = hn::Min(high, hn::MulAdd(x[at], last_scale, last_shift));
      });
      const auto hand_to = [&](float* block) HWY_ATTR {
        if (rounds || block == nullptr) return;
        each_row([&](int at) HWY_ATTR { hn::Store(x[at], d, block + (first + at) * pass.width + column); });
      };
      hand_to(pass.next);
      hand_to(pass.kept);
      if (pass.output == nullptr) return;
      const auto store = [&](int at, auto values) HWY_ATTR {
        if (at >= rows) return;
        Output* const place = static_cast<Output*>(pass.output) + (first + at) * pass.channels + column;
        if constexpr (sizeof(Output) > 1) prefetch(place, pass.from.rows * pass.channels * sizeof(Output));
        if (is_whole) hn::StoreU(values, hn::DFromV<decltype(values)>(), place);
        if (!is_whole) hn::StoreN(values, hn::DFromV<decltype(values)>(), place, count);
      };
      if constexpr (sizeof(Output) == 1) {
        narrow(x, zero, store);
      } else {
        each_row([&](int at) HWY_ATTR { store(at, x[at]); });
      }
    };
    std::int64_t row = 0;
    if (column + lanes <= pass.from.columns) {
      for (; row + together <= pass.from.rows; row += together) run_four(std::true_type(), row);
    }
    for (; row < pass.from.rows; row += together) run_four(std::false_type(), row);
  }
}

template <class Output, class Function>
HWY_INLINE void run_pass(const Pass& pass, const Function& function) {
  if constexpr (sizeof(Output) > 1) {
    if (pass.rounding != nullptr) return run_rows<std::uint8_t, true>(pass, function);
  }
  run_rows<Output, false>(pass, function);
}

template <class Output = float, class Function>
HWY_INLINE void map(const Pass& pass, const Function& function) {
  run_pass<Output>(
      pass, [function](Vector x, std::int64_t, std::int64_t, std::int64_t) HWY_ATTR { return function(x); });
}

template <class T>
HWY_INLINE void combine(const Pass& pass, const Step& step, const T* values, std::int64_t stride) {
  const auto other =
      [values, stride, zero = step.zero](std::int64_t row, std::int64_t column, std::int64_t count)
          HWY_ATTR { return hn::Sub(load(values + row * stride + column, count), all(zero)); };
  const float factor = step.factor;
  if (step.kind == Step::Kind::add) {
    run_pass<float>(
        pass, [=](Vector x, auto... place) HWY_ATTR { return hn::MulAdd(other(place...), all(factor), x); });
  } else {
    run_pass<float>(pass, [=](Vector x, auto... place)
                              HWY_ATTR { return hn::Mul(hn::Mul(other(place...), all(factor)), x); });
  }
}

/// For a step without an operand.
HWY_INLINE void apply(const Pass& pass, const Step& step, bool saturates) {
  const float low = step.low;
  const float high = step.high;
  switch (step.kind) {
    case Step::Kind::clamp:
      return map(pass, [=](Vector x) HWY_ATTR { return clamp(x, all(low), all(high)); });
    case Step::Kind::quantize:
      if (saturates) return map<std::uint8_t>(pass, [=](Vector x) HWY_ATTR { return hn::Min(all(high), x); });
      return map<std::uint8_t>(
          pass, [=](Vector x) HWY_ATTR { return hn::Round(hn::Min(hn::Max(x, all(low)), all(high))); });
    case Step::Kind::look_up:
      return map<std::uint8_t>(pass, [table = step.table.data(), zero = step.zero](Vector x)
                                         HWY_ATTR { return hn::Sub(look_up(table, x), all(zero)); });
    case Step::Kind::leaky_relu:
      return map(pass, [slope = step.factor](Vector x)
                           HWY_ATTR { return hn::IfNegativeThenElse(x, hn::Mul(x, all(slope)), x); });
    case Step::Kind::hard_swish:
      return map(pass, [](Vector x) HWY_ATTR {
        return hn::Mul(x, clamp(polynomial(x, 0.5F, 1.0F / 6), all(0), all(1)));
      });
    case Step::Kind::sigmoid:
      return map(pass, [](Vector x) HWY_ATTR { return gated(all(1), x); });
    case Step::Kind::swish:
      return map(pass, [](Vector x) HWY_ATTR { return gated(x, x); });
    case Step::Kind::gelu:
      return map(pass, [](Vector x) HWY_ATTR { return gelu(x); });
    case Step::Kind::tanh_gelu:
      return map(pass, [](Vector x) HWY_ATTR { return tanh_gelu(x); });
    default:
      return map(pass, [](Vector x) HWY_ATTR { return x; });
  }
}

/// Its rows are of one sample.
HWY_INLINE void run_block(const Sink& sink, const Tile& block, std::int64_t sample) {
  HWY_ALIGN float running[block_values];
  HWY_ALIGN float kept[block_values];
  const Chain& chain = sink.chain;
  const std::int64_t start = block.row * chain.channels + block.column;
  Pass pass{.from = block,
            .scales = chain.factors.data() + block.column,
            .width = round_up(block.columns, lanes),
            .channels = chain.channels,
            .to_next_factors = 2 * chain.padded_channels};
  std::span steps(chain.steps);
  if (block.values == zeros.data() && chain.begins_by_adding && block.columns % lanes == 0) {
    // The sum would be a copy of the operand.
    if (const Sink::Operand& operand = sink.operands[steps[0].operand];
        !operand.holds_bytes && !operand.is_by_sample) {
      pass.from.values = static_cast<const float*>(operand.data) + start;
      pass.from.stride = chain.channels;
      pass.scales += pass.to_next_factors;
      steps = steps.subspan(1);
    }
  }
  for (const Step& step : steps) {
    const Step& last = &step == chain.before_saturating ? chain.steps.back() : step;
    pass.rounding = &last != &step ? &last : nullptr;
    pass.shifts = pass.scales + chain.padded_channels;
    pass.next = &step != &chain.steps.back() ? running : nullptr;
    pass.kept = step.keeps ? kept : nullptr;
    pass.zero = last.zero;
    pass.output = last.output == Step::no_output ? nullptr
                                                 : static_cast<std::byte*>(sink.outputs[last.output]) +
                                                       start * (last.gives_bytes() ? 1 : sizeof(float));
    if (!step.has_operand()) {
      apply(pass, step, &step == chain.saturating);
    } else if (step.operand == Step::kept) {
      combine<float>(pass, step, kept, pass.width);
    } else {
      const auto [data, holds_bytes, is_by_sample] = sink.operands[step.operand];
      const std::int64_t at = is_by_sample ? sample * chain.channels + block.column : start;
      const std::int64_t stride = is_by_sample ? 0 : chain.channels;
      holds_bytes ? combine(pass, step, static_cast<const std::uint8_t*>(data) + at, stride)
                  : combine(pass, step, static_cast<const float*>(data) + at, stride);
    }
    if (pass.rounding != nullptr) return;
    pass.from.values = running;
    pass.from.stride = pass.width;
    pass.scales += pass.to_next_factors;
  }
}

void run_chain(const Sink& sink, const Tile& tile) {
  const std::int64_t width = std::min(round_up(tile.columns, lanes), most_columns);
  // Most tiles fit, and a division would show in their time.
  const std::int64_t most_rows = round_up(tile.rows, together) * width <= block_values
                                     ? tile.rows
                                     : block_values / width / together * together;
  std::int64_t sample = tile.row < sink.sample_rows ? 0 : tile.row / sink.sample_rows;
  for (std::int64_t done = 0, rows = 0; done < tile.rows; done += rows) {
    const std::int64_t row = tile.row + done;
    if (row == (sample + 1) * sink.sample_rows) ++sample;
    rows = std::min({most_rows, tile.rows - done, (sample + 1) * sink.sample_rows - row});
    for (std::int64_t at = 0; at < tile.columns; at += most_columns) {
      const bool has_values = tile.values != nullptr;
      run_block(
          sink,
          {has_values ? tile.values + done * tile.stride + at : zeros.data(), has_values ? tile.stride : 0,
           row, rows, tile.column + at, std::min(most_columns, tile.columns - at)},
          sample);
    }
  }
}

}  // namespace
}  // namespace bitgauge::operators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitgauge::operators {

HWY_EXPORT(run_chain);

Chain::Chain(std::vector<Step> given, std::int64_t channels)
    : steps(std::move(given)), channels(channels), padded_channels(round_up(channels, group) + group) {
  const Step& first = steps.front();
  begins_by_adding = steps.size() > 1 && first.kind == Step::Kind::add && first.operand != Step::kept &&
                     first.factor == 1 && first.zero == 0 && !first.keeps &&
                     first.output == Step::no_output &&
                     std::ranges::all_of(first.shift, [](float shift) { return shift == 0; });
  for (Step& step : steps) {
    for (std::vector<float>* list : {&step.scale, &step.shift}) {
      list->resize(padded_channels);
      std::ranges::copy(std::exchange(*list, {}), std::back_inserter(factors));
    }
  }
  if (const Step& last = steps.back(); last.kind == Step::Kind::quantize && last.low + last.zero == 0)
    saturating = &last;
  if (saturating == nullptr || steps.size() < 2) return;
  if (const Step& step = steps[steps.size() - 2]; !step.gives_bytes() && step.output == Step::no_output)
    before_saturating = &step;
}

void Sink::take(const Tile& tile) const { HWY_DYNAMIC_DISPATCH(run_chain)(*this, tile); }

}  // namespace bitgauge::operators
#endif
