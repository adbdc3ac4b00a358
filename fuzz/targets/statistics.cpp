// A statistics file: read, merged with a second shard like it, and searched for ranges.
#include <zlib.h>

#include <cmath>
#include <cstring>

#include "calibrate/statistics_format.h"
#include "observe/range_search.h"
#include "target.h"

namespace bitgauge::fuzz {
namespace {

/// With a length and a checksum that match, or no mutation would get past them.
std::string repaired(std::string bytes) {
  constexpr std::size_t length_at = 12;
  constexpr std::size_t sections_at = 20;
  std::uint32_t checksum = 0;
  if (bytes.size() < sections_at + sizeof checksum) return bytes;
  const std::size_t end = bytes.size() - sizeof checksum;
  const std::uint64_t length = end - sections_at;
  std::memcpy(&bytes[length_at], &length, sizeof length);
  checksum = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), end);
  std::memcpy(&bytes[end], &checksum, sizeof checksum);
  return bytes;
}

void use(std::string_view bytes) {
  calibration::Statistics statistics = calibration::decode(bytes, "the file");
  const std::string written = calibration::encode(statistics);
  require(calibration::encode(calibration::decode(written, "its copy")) == written,
          "what is written reads the same");

  calibration::StatisticsMerger merger(statistics.model, "the model");
  merger.add(statistics);
  if (statistics.shard.count > 1) {
    statistics.shard.index = statistics.shard.index == 0 ? 1 : 0;
    merger.add(statistics);
  }
  std::vector<std::string> warnings;
  merger.summary(warnings);
  for (const auto& [tensor, sketch] : merger.observations().sketches) {
    if (sketch.finite() == 0) continue;
    const Range range = observe::search_range(sketch, {static_cast<RangeMethod>(tensor.size() % 4)});
    require(range.min <= 0 && range.max >= 0 && std::isfinite(range.max - range.min), "a range holds zero");
  }
  for (const auto& [tensor, totals] : merger.observations().channels) {
    for (const observe::Channel& each : totals.channels().value_or(observe::Channels()))
      require(each.min <= each.max && std::isfinite(each.max - each.min + each.mean + each.variance),
              "a channel is finite");
  }
}

}  // namespace

void run(std::string_view bytes) {
  const std::string whole = repaired(std::string(bytes));
  if (whole == bytes) return use(bytes);
  try_each({[&] { use(whole); }, [&] { use(bytes); }});
}

}  // namespace bitgauge::fuzz
