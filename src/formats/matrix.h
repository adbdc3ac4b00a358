// Linear algebra, by OpenBLAS. Each call takes one thread, and its callers cut their work into tiles by shape
// alone. So no result depends on the number of threads.
#pragma once

#include <cstdint>

namespace bitgauge::formats {

/// Values that are held elsewhere, in rows that lie `stride` apart.
template <class T>
struct Matrix {
  Matrix(T* values, std::int64_t rows, std::int64_t columns)
      : values(values), rows(rows), columns(columns), stride(columns) {}
  operator Matrix<const T>() const {  // NOLINT(google-explicit-constructor)
    return Matrix<const T>(values, rows, stride).columns_in(0, columns);
  }

  T* operator[](std::int64_t row) const { return values + row * stride; }
  Matrix rows_in(std::int64_t begin, std::int64_t end) const {
    Matrix part = *this;
    part.values += begin * stride;
    part.rows = end - begin;
    return part;
  }
  Matrix columns_in(std::int64_t begin, std::int64_t end) const {
    Matrix part = *this;
    part.values += begin;
    part.columns = end - begin;
    return part;
  }

  T* values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
};

/// Which operand of a product is transposed first.
enum class Turned : std::uint8_t { neither, left, right };

/// sums += factor · left · right.
void add_product(Matrix<float> sums, Matrix<const float> left, Matrix<const float> right,
                 Turned turned = Turned::neither, float factor = 1);

/// Makes `values` the solution x of triangle · x = values. The triangle is an upper one with a diagonal of
/// ones.
void solve(Matrix<const float> triangle, Matrix<float> values, Turned turned = Turned::neither);

}  // namespace bitgauge::formats
