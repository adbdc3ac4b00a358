#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/input_spec.h"
#include "data/arrays/npy_header.h"
#include "data/file.h"

namespace bitgauge::data {

/// One saved array, read a part at a time as the type of a model's input.
class ArrayReader {
 public:
  /// `header` describes the values in `source`. `input` must outlive the reader.
  ArrayReader(std::unique_ptr<ByteSource> source, const NpyHeader& header, const InputSpec& input);

  const std::string& name() const { return source_->name(); }
  const Dims& shape() const { return header_.shape; }

  /// For strings, how many code points `read` gives for each.
  std::optional<std::int64_t> text_width() const { return text_width_; }
  /// Pads strings to at least `width` code points.
  void widen_text(std::int64_t width);
  /// How many bytes `read` gives for each element.
  std::int64_t converted_bytes() const;

  /// Elements [first, first + count), counted in row-major order. A string is one element. It is fastest to
  /// read forwards.
  void read(std::int64_t first, std::int64_t count, std::byte* to);

 private:
  void load_row_major(std::int64_t first, std::int64_t wanted);
  void load_column_major(std::int64_t first);

  std::unique_ptr<ByteSource> source_;
  const InputSpec* input_;
  NpyHeader header_;
  std::int64_t element_bytes_;
  std::optional<std::int64_t> text_width_;
  /// Some elements in the saved type, in row-major and native byte order, from element `block_first_` on.
  std::vector<std::byte> block_;
  std::int64_t block_first_ = 0;
};

}  // namespace bitgauge::data
