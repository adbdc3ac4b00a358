// Which columns of a table hold the labels, and which say whose they are.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/tables/table.h"

namespace bitgauge::data {

struct LabelRow {
  std::int64_t line = 0;
  /// A file or an index; empty in a table of labels alone.
  std::string key;
  std::int64_t label = 0;
};

/// The rows below the titles and the header, if there are any. Of a file column and an index column,
/// `prefer_files` picks the key. `name` is for messages.
std::vector<LabelRow> label_rows(const std::vector<Row>& table, bool prefer_files, const std::string& name);

/// The column whose title says that it holds labels.
std::optional<std::size_t> label_column(const Row& header);

/// A whole number from 0 up, also when written as "3.0" or "3e+00", as pandas and numpy.savetxt do.
std::optional<std::int64_t> parse_index(std::string_view text);

/// The same, or an Error that names the `line` of the file `name`.
std::int64_t parse_label(std::string_view cell, std::int64_t line, const std::string& name);

}  // namespace bitgauge::data
