// The parts of the CUDA source that are the same for every function.
#pragma once

#include <string_view>

namespace bitgauge::elementwise::skeleton {

inline constexpr std::string_view prelude = R"(// Made by bitgauge. Compile with --fmad=false.
// Without the two kernels at the end it is plain C++, so that it can be tested on the host.
#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#else
#include <math.h>
#include <string.h>
#define INLINE inline
#define UNROLL
#endif

typedef long long int64;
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
INLINE void add_to(double* total, double x) { atomicAdd(total, x); }
#else
INLINE float widen(float16 x) { return reinterpret<_Float16>(x); }
INLINE void narrow(float16& to, float x) { to = reinterpret<float16>((_Float16)x); }
INLINE void add_to(double* total, double x) { *total += x; }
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

// Neighbouring elements, which move in accesses of 16 bytes.
template <class T, int n>
struct alignas(16) Pack { T at[n]; };

// A thread adds to a total in memory only when it moves on to another.
struct Sum {
  double* total = nullptr;
  double pending = 0;
  INLINE void flush() {
    if (total) add_to(total, pending);
  }
  INLINE void add(double* to, double x) {
    if (to != total) {
      flush();
      total = to;
      pending = 0;
    }
    pending += x;
  }
};
)";

/// For fmt::format, with named arguments.
inline constexpr std::string_view kernels = R"(
typedef {real} real;
constexpr int operand_count = {operand_count};
constexpr int width = {width};

INLINE void body({parameters}) {{
{body}}}

// A pointer for each tensor and a double for each number. The caller sets a sum's totals to 0.
struct Operands {{
{members}}};

// Lengths and strides in elements, from the innermost axis. Broadcasting and summing are strides of 0.
struct Layout {{
  int64 rank;
  int64 lengths[{max_rank}];
  int64 strides[{max_rank}][operand_count];
}};

// For contiguous tensors of `count` elements that are aligned to 16 bytes. Each sum has one total.
INLINE void dense_thread(const Operands& operands, int64 count, int64 thread, int64 threads) {{
{declare_sums}  const int64 packs = count / width;
  for (int64 i = thread; i < packs; i += threads) {{
{load_packs}    UNROLL
    for (int lane = 0; lane < width; ++lane) {{
{pack_step}    }}
{store_packs}  }}
  for (int64 i = packs * width + thread; i < count; i += threads) {{
{tail_step}  }}
{flush_sums}}}

// For any tensors.
INLINE void strided_thread(const Operands& operands, const Layout& layout, int64 count, int64 thread,
                           int64 threads) {{
{declare_sums}  for (int64 i = thread; i < count; i += threads) {{
    int64 offsets[operand_count] = {{}};
    int64 rest = i;
    for (int axis = 0; axis < layout.rank; ++axis) {{
      const int64 index = rest % layout.lengths[axis];
      rest /= layout.lengths[axis];
      UNROLL
      for (int k = 0; k < operand_count; ++k) offsets[k] += index * layout.strides[axis][k];
    }}
{strided_step}  }}
{flush_sums}}}

#ifdef __CUDACC__
// Both take a one-dimensional grid of any size.
extern "C" __global__ void dense(const Operands operands, int64 count) {{
  dense_thread(operands, count, (int64)blockIdx.x * blockDim.x + threadIdx.x, (int64)gridDim.x * blockDim.x);
}}
extern "C" __global__ void strided(const Operands operands, const __grid_constant__ Layout layout, int64 count) {{
  strided_thread(operands, layout, count, (int64)blockIdx.x * blockDim.x + threadIdx.x,
                 (int64)gridDim.x * blockDim.x);
}}
#endif
)";

}  // namespace bitgauge::elementwise::skeleton
