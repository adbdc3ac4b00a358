#include "data/text/own_labels.h"

#include "core/fail.h"
#include "data/tables/label_rows.h"
#include "data/text/text_file.h"

namespace bitgauge::data {

std::vector<std::int64_t> own_labels(std::span<const std::filesystem::path> files,
                                     const TextOptions& options) {
  std::vector<std::int64_t> labels;
  for (const std::filesystem::path& path : files) {
    Lines lines(path);
    const TextLayout layout = find_layout(path, lines, options.columns);
    if (!layout.label_name) fail("{} has no column called \"label\"", lines.file().name());
    while (const std::optional<TextSample> sample = next_sample(lines, layout)) {
      labels.push_back(parse_label(sample->label, sample->line, lines.file().name()));
    }
  }
  return labels;
}

}  // namespace bitgauge::data
