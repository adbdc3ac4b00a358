// The parts of the CUDA source that are the same for every function.
#pragma once

#include <string_view>

namespace bitgauge::elementwise::skeleton {

inline constexpr std::string_view prelude = R"(// Made by bitgauge. Compile with --fmad=false.
// No thread waits for another, and every kernel takes a one-dimensional grid of any size. Outside CUDA this is
// plain C++, in which a kernel does the work of the one thread that `this_thread` names.
typedef long long int64;
#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define OUTLINE __device__ __noinline__
#define CONSTANT const __grid_constant__
#define UNROLL _Pragma("unroll")
#define this_thread ((int64)blockIdx.x * blockDim.x + threadIdx.x)
#define thread_count ((int64)gridDim.x * blockDim.x)
#else
#include <math.h>
#include <string.h>
#define KERNEL extern "C" void
#define INLINE inline
#define OUTLINE static
#define CONSTANT const
#define UNROLL
static thread_local int64 this_thread, thread_count;
#endif

struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };
typedef float float32;
typedef double float64;

template <class To, class From>
INLINE To reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

#ifdef __CUDACC__
INLINE float widen(float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
INLINE void narrow(float16& to, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x)); }
#else
INLINE float widen(float16 x) { return reinterpret<_Float16>(x); }
INLINE void narrow(float16& to, float x) { to = reinterpret<float16>((_Float16)x); }
#endif
INLINE float widen(bfloat16 x) { return reinterpret<float>((unsigned)x.bits << 16); }
INLINE void narrow(bfloat16& to, float x) {
  const unsigned bits = reinterpret<unsigned>(x);
  to.bits = x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
INLINE float widen(float x) { return x; }
INLINE void narrow(float& to, float x) { to = x; }
INLINE double widen(double x) { return x; }
INLINE void narrow(double& to, double x) { to = x; }

// Neighbouring elements. Several move in accesses of 16 bytes.
template <class T, int n>
struct alignas(n > 1 ? 16 : alignof(T)) Pack { T at[n]; };

#ifdef __CUDACC__
// Packs move as words, or the compiler may split an access to suit the arithmetic.
template <class T, int n>
using Wire = Pack<uint4, sizeof(Pack<T, n>) / 16>;
template <int n>
INLINE void send(Pack<uint4, n>* to, const Pack<uint4, n>& from) {
  UNROLL
  for (int k = 0; k < n; ++k) __stwb(to->at + k, from.at[k]);
}
#else
template <class T, int n>
using Wire = Pack<T, n>;
template <class T>
INLINE void send(T* to, const T& from) { *to = from; }
#endif

template <class T, int n>
INLINE void load(Pack<T, n>& to, const T* from, bool repeated) {
  if constexpr (n > 1) {
    if (!repeated) {
      to = reinterpret<Pack<T, n>>(*(const Wire<T, n>*)from);
      return;
    }
  }
  const T value = *from;
  UNROLL
  for (int lane = 0; lane < n; ++lane) to.at[lane] = value;
}

template <class T, int n>
INLINE void store(T* to, const Pack<T, n>& from) {
  if constexpr (n > 1) send((Wire<T, n>*)to, reinterpret<Wire<T, n>>(from));
  else *to = from.at[0];
}

// A worker's totals go to scratch memory: each lane's, or their sum.
template <int n>
INLINE void hand_in(double* to, const double (&totals)[n], int64 worker, bool lanes_apart) {
  double sum = 0;
  UNROLL
  for (int lane = 0; lane < n; ++lane) {
    if (lanes_apart) to[worker * n + lane] = totals[lane];
    sum += totals[lane];
  }
  if (!lanes_apart) to[worker] = sum;
}
)";

/// For fmt::format, with named arguments, like those below. The host's side of these structs is in
/// launch.cpp.
inline constexpr std::string_view function = R"(
typedef {real} real;
constexpr int operand_count = {operand_count};
constexpr int width = {width};

{body_linkage} void body({parameters}) {{
{body}}}

// A pointer for each tensor, and a double for each number. A sum points to room for its workers' totals.
struct Operands {{
{members}}};

// The operands at `n` neighbouring positions.
template <int n>
struct Values {{
{values}
  template <class Place>
  INLINE void read(const Operands& operands, const Place& place) {{
{reads}  }}
  INLINE void compute(const Operands& operands) {{
    UNROLL
    for (int lane = 0; lane < n; ++lane) {{
{step}    }}
  }}
  template <class Place>
  INLINE void write(const Operands& operands, const Place& place) const {{
{writes}  }}
}};

// A position is a pack along axis 0, the innermost. Strides count elements, and broadcasting is a stride of 0.
// Each `span` positions are shared by `team` workers, which take them in turn.
struct Layout {{
  int64 workers, team, span, lanes_apart, rank;
  int64 lengths[{max_rank}];
  int64 strides[{max_rank}][operand_count];
}};

struct StridedPlace {{
  const Layout& layout;
  int64 offsets[operand_count] = {{}};

  INLINE StridedPlace(const Layout& layout, int64 position) : layout(layout) {{
    for (int axis = 0; axis < layout.rank; ++axis) {{
      const int64 rest = axis + 1 < layout.rank ? position / layout.lengths[axis] : 0;
      const int64 index = position - rest * layout.lengths[axis];
      position = rest;
      UNROLL
      for (int k = 0; k < operand_count; ++k) offsets[k] += index * layout.strides[axis][k];
    }}
  }}
  INLINE int64 offset(int k) const {{ return offsets[k]; }}
  INLINE bool repeats(int k) const {{ return layout.strides[0][k] == 0; }}
}};

// A null result is left out.
template <int n>
INLINE void walk(const Operands& operands, const Layout& layout) {{
  for (int64 worker = this_thread; worker < layout.workers; worker += thread_count) {{
    const int64 start = worker / layout.team * layout.span;
    Values<n> values;
    for (int64 i = worker % layout.team; i < layout.span; i += layout.team) {{
      const StridedPlace place(layout, start + i);
      values.read(operands, place);
      values.compute(operands);
      values.write(operands, place);
    }}
{hand_ins}  }}
}}

// For any tensors.
KERNEL bitgauge_strided(CONSTANT Operands operands, CONSTANT Layout layout) {{ walk<1>(operands, layout); }}
// For tensors that, along axis 0, are broadcast or consist of aligned packs.
KERNEL bitgauge_packed(CONSTANT Operands operands, CONSTANT Layout layout) {{ walk<width>(operands, layout); }}
)";

/// For a function without sums.
inline constexpr std::string_view dense = R"(
struct DensePlace {{
  int64 position;
  INLINE int64 offset(int) const {{ return position; }}
  INLINE bool repeats(int) const {{ return false; }}
}};

// For contiguous tensors of `count` elements that are aligned to 16 bytes.
KERNEL bitgauge_dense(CONSTANT Operands operands, int64 count) {{
  constexpr int batch = {batch};  // Every read comes before the first write, so that they overlap.
  const int64 end = count / width * width, step = thread_count * width;
  for (int64 i = this_thread * width; i < end; i += batch * step) {{
    Values<width> values[batch];
    UNROLL
    for (int k = 0; k < batch; ++k) {{
      if (i + k * step < end) values[k].read(operands, DensePlace{{i + k * step}});
    }}
    UNROLL
    for (int k = 0; k < batch; ++k) {{
      if (i + k * step >= end) break;
      values[k].compute(operands);
      values[k].write(operands, DensePlace{{i + k * step}});
    }}
  }}
  for (int64 i = end + this_thread; i < count; i += thread_count) {{
    Values<1> values;
    values.read(operands, DensePlace{{i}});
    values.compute(operands);
    values.write(operands, DensePlace{{i}});
  }}
}}
)";

/// For a function with sums.
inline constexpr std::string_view fold = R"(
// Adds totals of shape [outer, parts, inner] into [outer, remaining, inner], always in the same order. The sums
// are stored with the given lengths and strides, as float16, bfloat16, float32 or float64 (types 0 to 3).
struct Fold {{
  const double* from;
  void* to;
  int64 type, outer, parts, remaining, inner, rank;
  int64 lengths[{max_rank}];
  int64 strides[{max_rank}];
}};

KERNEL bitgauge_fold(CONSTANT Fold fold) {{
  for (int64 i = this_thread; i < fold.outer * fold.remaining * fold.inner; i += thread_count) {{
    const int64 row = i / fold.inner, first = row / fold.remaining * fold.parts * fold.inner + i % fold.inner;
    double sum = 0;
    for (int64 part = row % fold.remaining; part < fold.parts; part += fold.remaining) {{
      sum += fold.from[first + part * fold.inner];
    }}
    int64 offset = 0, rest = i;
    for (int axis = 0; axis < fold.rank; rest /= fold.lengths[axis++]) {{
      offset += rest % fold.lengths[axis] * fold.strides[axis];
    }}
    if (fold.type == 0) narrow(((float16*)fold.to)[offset], sum);
    if (fold.type == 1) narrow(((bfloat16*)fold.to)[offset], sum);
    if (fold.type == 2) narrow(((float32*)fold.to)[offset], sum);
    if (fold.type == 3) narrow(((float64*)fold.to)[offset], sum);
  }}
}}
)";

}  // namespace bitgauge::elementwise::skeleton
