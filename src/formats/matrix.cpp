#include "formats/matrix.h"

#include <cblas.h>

#include <mutex>

// OpenBLAS would start a thread for each core whenever a program that holds it is loaded. The linker sends
// that call here. NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __wrap_blas_thread_init() { return 0; }

namespace bitgauge::formats {
namespace {

void take_one_thread() {
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
}

CBLAS_TRANSPOSE turn_if(bool is_turned) { return is_turned ? CblasTrans : CblasNoTrans; }

blasint narrow(std::int64_t count) { return static_cast<blasint>(count); }

}  // namespace

void add_product(Matrix<float> sums, Matrix<const float> left, Matrix<const float> right, Turned turned,
                 float factor) {
  const std::int64_t depth = turned == Turned::left ? left.rows : left.columns;
  if (sums.rows == 0 || sums.columns == 0 || depth == 0) return;
  take_one_thread();
  cblas_sgemm(CblasRowMajor, turn_if(turned == Turned::left), turn_if(turned == Turned::right),
              narrow(sums.rows), narrow(sums.columns), narrow(depth), factor, left.values,
              narrow(left.stride), right.values, narrow(right.stride), 1, sums.values, narrow(sums.stride));
}

void solve(Matrix<const float> triangle, Matrix<float> values, Turned turned) {
  take_one_thread();
  cblas_strsm(CblasRowMajor, CblasLeft, CblasUpper, turn_if(turned == Turned::left), CblasUnit,
              narrow(values.rows), narrow(values.columns), 1, triangle.values, narrow(triangle.stride),
              values.values, narrow(values.stride));
}

}  // namespace bitgauge::formats
