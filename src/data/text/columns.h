// Which columns of a table, or keys of a record, hold the text.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "data/tables/table.h"

namespace bitgauge::data {

struct Column {
  std::string name;
  /// Whether it holds words or a conversation in any of the opening rows.
  bool has_text = false;
};

/// The one or two of `columns` that `asked` names or, if it is empty, that evidently hold the samples. `file`
/// is for messages.
std::vector<std::size_t> choose_columns(std::span<const Column> columns, std::span<const std::string> asked,
                                        const std::string& file);

struct TableHead {
  Dialect dialect;
  /// Without a header they are called "1", "2" and so on.
  std::vector<Column> columns;
  /// Empty if there is none.
  std::vector<std::string> header;
  /// The rows before this line are titles, or the header.
  std::int64_t first_line = 1;
};

/// Finds the separator and the header from the opening rows.
TableHead read_head(Lines& lines, bool quotes, std::span<const std::string> asked);

}  // namespace bitgauge::data
