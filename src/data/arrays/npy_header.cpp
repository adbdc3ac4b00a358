#include "data/arrays/npy_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "data/signatures.h"
#include "data/size_limits.h"
#include "data/text.h"

namespace bitgauge::data {
namespace {

constexpr auto type_codes = std::to_array<std::pair<std::string_view, DType>>({{"f2", DType::float16},
                                                                               {"f4", DType::float32},
                                                                               {"f8", DType::float64},
                                                                               {"i1", DType::int8},
                                                                               {"u1", DType::uint8},
                                                                               {"i2", DType::int16},
                                                                               {"u2", DType::uint16},
                                                                               {"i4", DType::int32},
                                                                               {"u4", DType::uint32},
                                                                               {"i8", DType::int64},
                                                                               {"u8", DType::uint64},
                                                                               {"b1", DType::boolean}});

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (8, 3), }.
class DictionaryParser {
 public:
  DictionaryParser(std::string_view text, const std::string& name) : rest_(text), name_(name) {}

  NpyHeader parse() {
    bool has_type = false;
    bool has_shape = false;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        parse_type();
        has_type = true;
      } else if (key == "shape") {
        parse_shape();
        has_shape = true;
      } else {
        require(key == "fortran_order");
        header_.fortran_order = accept("True");
        if (!header_.fortran_order) expect("False");
      }
      accept(",");
    }
    require(has_type && has_shape);
    return header_;
  }

 private:
  void require(bool condition) const {
    if (!condition) fail("{} has a damaged .npy header", name_);
  }

  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token)); }

  std::string_view string() {
    const std::string_view mark = accept("\"") ? "\"" : "'";
    if (mark == "'") expect(mark);
    const std::string_view text = rest_.substr(0, rest_.find(mark));
    rest_.remove_prefix(text.size());
    expect(mark);
    return text;
  }

  void parse_type() {
    if (accept("[")) fail("{} holds records with named fields; save a plain array of numbers", name_);
    const std::string_view description = string();
    const std::string_view code = trim(description, "<>|=");
    if (code.starts_with('O')) {
      fail(
          "{} holds pickled Python objects, which are never loaded; save an array of numbers, strings with "
          "astype(str), or for samples of different shapes a folder with a file for each",
          name_);
    }
    header_.swapped = description.starts_with(std::endian::native == std::endian::little ? '>' : '<');
    header_.text_width.reset();
    if (code.starts_with('U') || code.starts_with('S')) return parse_text_type(code);
    for (const auto& [known, dtype] : type_codes) {
      header_.dtype = dtype;
      if (code == known) return;
    }
    fail(
        "{} holds values of type {}, but only strings, booleans, and floats and integers of up to 64 bits "
        "can be read",
        name_, quote(description));
  }

  void parse_text_type(std::string_view code) {
    std::int32_t width = 0;
    const char* const end = code.data() + code.size();
    require(std::from_chars(code.data() + 1, end, width).ptr == end && width > 0);
    header_.dtype = code.starts_with('U') ? DType::uint32 : DType::uint8;
    header_.text_width = width;
  }

  void parse_shape() {
    header_.shape = {};
    expect("(");
    while (!accept(")")) {
      std::int64_t length = -1;
      const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length).ptr;
      require(length >= 0);
      if (header_.shape.size() == Dims::max_rank - 1) {
        fail("{} has more axes than the limit of {}", name_, Dims::max_rank - 1);
      }
      header_.shape.push_back(length);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 wrote it after long integers.
      accept(",");
    }
  }

  std::string_view rest_;
  const std::string& name_;
  NpyHeader header_;
};

void check_length(const NpyHeader& header, ByteSource& source) {
  // In floating point, which cannot overflow here, and is exact for every size that a disk can hold.
  auto needed = static_cast<double>(header.element_bytes());
  for (const std::int64_t length : header.shape)
    needed *= static_cast<double>(std::max<std::int64_t>(length, 1));
  if (std::ranges::count(header.shape, 0) > 0) {
    // No data vouches for the other lengths of an empty array, and their product must not overflow.
    if (needed > 0x1p62)
      fail("{} has a damaged .npy header: its shape is {}", source.name(), to_string(header.shape));
    needed = 0;
  }
  const std::int64_t present = source.size() - header.data_offset;
  if (needed > static_cast<double>(present)) {
    fail("{} is truncated: its header claims {} values of shape {}, which take {:.0f} bytes, but {} follow",
         source.name(), header.text_width ? "string" : name_of(header.dtype), to_string(header.shape), needed,
         present);
  }
  // They could be more samples, but as well the labels of the first, so neither reading is safe.
  if (needed == static_cast<double>(present)) return;
  const std::string next =
      source.read_text(header.data_offset + static_cast<std::int64_t>(needed), signature::longest);
  if (next.starts_with(signature::npy) || next.starts_with(signature::zip)) {
    fail(
        "{} holds more than one array, from several calls of numpy.save on one open file; save each to a "
        "file of its own in a folder, or join them with numpy.concatenate",
        source.name());
  }
}

}  // namespace

NpyHeader read_npy_header(ByteSource& source) {
  const std::string& name = source.name();
  std::int64_t offset = 0;
  const auto take = [&](std::int64_t count) {
    if (count > source.size() - offset) fail("{} is truncated: it ends inside its header", name);
    return source.read_text(std::exchange(offset, offset + count), count);
  };

  const std::string start = take(std::ssize(signature::npy));
  if (start.starts_with('\x80')) fail("{} is a pickle, which is never loaded; save it with numpy.save", name);
  if (start != signature::npy) fail("{} is not a NumPy array: it lacks the .npy signature", name);
  const int version = static_cast<std::uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) fail("{} has .npy version {}, but only 1 to 3 can be read", name, version);

  std::int64_t length = 0;
  int shift = 0;
  for (const char byte : take(version == 1 ? 2 : 4)) {
    length |= std::int64_t{static_cast<std::uint8_t>(byte)} << std::exchange(shift, shift + 8);
  }
  if (length > limits::array_header_bytes) {
    fail("{} has a header of {} bytes, but the limit is {}", name, length, limits::array_header_bytes);
  }
  NpyHeader header = DictionaryParser(take(length), name).parse();
  header.data_offset = offset;
  check_length(header, source);
  return header;
}

}  // namespace bitgauge::data
