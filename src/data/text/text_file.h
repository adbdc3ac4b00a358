// The samples of one file of text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/tables/lines.h"
#include "data/tables/table.h"

namespace bitgauge::data {

struct TextSample {
  /// Where its row begins.
  std::int64_t line = 0;
  /// One string, the two of a pair, or one list of messages.
  nlohmann::json parts = nlohmann::json::array();
  /// What its row has in the column of labels, if there is one.
  std::string label;

  bool is_single_text() const { return parts.size() == 1 && parts.front().is_string(); }
};

/// How to read a file, as its suffix and its opening rows tell.
struct TextLayout {
  enum class Form : std::uint8_t { lines, table, records };

  Form form = Form::lines;
  /// Of the one or two columns that are read. A file of bare texts has one, called "text".
  std::vector<std::string> names;
  /// The column whose name says that it holds labels.
  std::optional<std::string> label_name;

  // The rest is for a table.
  Dialect dialect;
  std::vector<std::size_t> columns;
  std::optional<std::size_t> label_column;
  std::size_t width = 0;
  std::vector<std::string> header;
  std::int64_t first_line = 1;
};

/// `asked` are the columns that the user named, if any.
TextLayout find_layout(const std::filesystem::path& path, Lines& lines, std::span<const std::string> asked);

/// Rows whose text is blank are passed over.
std::optional<TextSample> next_sample(Lines& lines, const TextLayout& layout);

}  // namespace bitgauge::data
