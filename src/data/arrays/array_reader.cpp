#include "data/arrays/array_reader.h"

#include <algorithm>
#include <cstring>

#include "data/arrays/convert.h"
#include "data/size_limits.h"

namespace bitgauge::data {
namespace {

constexpr std::int64_t buffer_bytes = limits::mebibyte / 4;
/// In Fortran order each sample is spread over the whole file, so one pass gathers this much of them.
constexpr std::int64_t gather_bytes = 16 * limits::mebibyte;
/// Reading over a gap of up to this size costs less than another system call.
constexpr std::int64_t small_gap_bytes = 4096;

/// Visits the elements of one entry along axis 0 in Fortran order, and knows their row-major positions.
class FortranCursor {
 public:
  explicit FortranCursor(const Dims& shape) : shape_(shape), strides_(contiguous_strides(shape)) {}

  std::int64_t position() const { return position_; }
  void advance() {
    for (int axis = 1; axis < shape_.size(); ++axis) {
      position_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) return;
      position_ -= strides_[axis] * shape_[axis];
      index_[axis] = 0;
    }
  }

 private:
  Dims shape_;
  Dims strides_;
  std::array<std::int64_t, Dims::max_rank> index_{};
  std::int64_t position_ = 0;
};

}  // namespace

ArrayReader::ArrayReader(std::unique_ptr<ByteSource> source, const NpyHeader& header, const InputSpec& input)
    : source_(std::move(source)),
      input_(&input),
      header_(header),
      element_bytes_(header_.element_bytes()),
      text_width_(header_.text_width) {
  check_convertible(header_, input, name());
}

void ArrayReader::widen_text(std::int64_t width) {
  if (text_width_) text_width_ = std::max(*text_width_, width);
}

std::int64_t ArrayReader::converted_bytes() const {
  return static_cast<std::int64_t>(size_of(input_->dtype)) * text_width_.value_or(1);
}

void ArrayReader::read(std::int64_t first, std::int64_t count, std::byte* to) {
  while (count > 0) {
    if (first < block_first_ || first >= block_first_ + std::ssize(block_) / element_bytes_) {
      if (header_.fortran_order && shape().size() > 1) {
        load_column_major(first);
      } else {
        load_row_major(first, count);
      }
      if (header_.swapped) swap_byte_order(block_, header_.dtype);
    }
    const auto rest = std::span(block_).subspan((first - block_first_) * element_bytes_);
    const std::int64_t part = text_width_ ? 1 : std::min(count, std::ssize(rest) / element_bytes_);
    const auto saved = rest.first(part * element_bytes_);
    if (text_width_) {
      convert_text(saved, header_.dtype, std::span(to, converted_bytes()), name());
    } else {
      convert(saved, header_.dtype, *input_, to, name());
    }
    first += part;
    count -= part;
    to += part * converted_bytes();
  }
}

void ArrayReader::load_row_major(std::int64_t first, std::int64_t wanted) {
  block_first_ = first;
  block_.resize(std::clamp<std::int64_t>(buffer_bytes / element_bytes_, 1, wanted) * element_bytes_);
  source_->read(header_.data_offset + first * element_bytes_, block_);
}

/// The file is a sequence of columns, each holding one element of every row; a row is an entry along axis 0.
void ArrayReader::load_column_major(std::int64_t first) {
  const std::int64_t all_rows = shape()[0];
  const std::int64_t columns = element_count(shape()) / all_rows;
  const std::int64_t first_row = first / columns;
  const std::int64_t rows =
      std::clamp<std::int64_t>(gather_bytes / (columns * element_bytes_), 1, all_rows - first_row);
  if (rows < all_rows && !source_->seeks_cheaply()) source_ = std::make_unique<File>(*source_);
  block_first_ = first_row * columns;
  block_.resize(rows * columns * element_bytes_);

  const std::int64_t column_bytes = all_rows * element_bytes_;
  const std::int64_t wanted_bytes = rows * element_bytes_;
  const std::int64_t columns_at_once = column_bytes - wanted_bytes > small_gap_bytes
                                           ? 1
                                           : std::max<std::int64_t>(buffer_bytes / column_bytes, 1);
  std::vector<std::byte> buffer;
  FortranCursor cursor(shape());
  for (std::int64_t column = 0; column < columns; column += columns_at_once) {
    const std::int64_t count = std::min(columns_at_once, columns - column);
    buffer.resize((count - 1) * column_bytes + wanted_bytes);
    source_->read(header_.data_offset + column * column_bytes + first_row * element_bytes_, buffer);
    for (std::int64_t i = 0; i < count; ++i, cursor.advance()) {
      for (std::int64_t row = 0; row < rows; ++row) {
        std::memcpy(&block_[(row * columns + cursor.position()) * element_bytes_],
                    &buffer[i * column_bytes + row * element_bytes_], element_bytes_);
      }
    }
  }
}

}  // namespace bitgauge::data
