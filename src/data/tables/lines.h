// The lines of a text file, in UTF-8.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "data/file.h"

namespace bitgauge::data {

/// Reads a file that is UTF-16 if it has that byte order mark. Any other goes by as it is, without UTF-8's
/// mark.
class Lines {
 public:
  /// Where a line begins.
  struct Place {
    std::int64_t offset = 0;
    /// Counted from 1.
    std::int64_t line = 1;
  };

  explicit Lines(const std::filesystem::path& path);

  /// Without its end, which is LF, CR or both.
  std::optional<std::string> next();
  Place place() const { return place_; }
  void seek(Place place) { place_ = place; }
  const File& file() const { return file_; }
  /// `line 3 of "a.txt"`.
  std::string describe(std::int64_t line) const;

 private:
  struct Close {
    void operator()(iconv_t converter) const { ::iconv_close(converter); }
  };

  /// The bytes from the present place on: some, unless the file ends there.
  std::string_view ahead();
  std::string decode(std::string bytes) const;

  File file_;
  Place place_;
  std::string block_;
  std::int64_t block_offset_ = 0;
  /// In the file's encoding.
  std::string_view line_feed_ = "\n";
  std::string_view carriage_return_ = "\r";
  std::unique_ptr<std::remove_pointer_t<iconv_t>, Close> from_utf16_;
};

}  // namespace bitgauge::data
