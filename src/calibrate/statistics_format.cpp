#include "calibrate/statistics_format.h"

#include <zlib.h>

#include <bit>
#include <functional>
#include <type_traits>

#include "core/fail.h"
#include "data/file.h"

namespace bitgauge::calibration {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

constexpr std::string_view magic = "BGSTATS\n";
constexpr std::uint32_t version = 1;
constexpr std::size_t header_size = 20;
constexpr std::int64_t file_size_limit = std::int64_t{2} << 30;
constexpr std::int64_t most_samples = std::int64_t{1} << 40;

std::uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

struct Writer {
  std::string bytes;

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void operator()(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void operator()(const std::string& text) {
    (*this)(std::uint64_t{text.size()});
    bytes += text;
  }
  void operator()(const std::filesystem::path& path) { (*this)(path.string()); }
};

struct Reader {
  std::string_view bytes;

  std::string_view take(std::uint64_t count) {
    if (count > bytes.size()) fail("a section ends too soon");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }
  template <class T>
  T get() {
    T value{};
    (*this)(value);
    return value;
  }
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void operator()(T& value) {
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  }
  void operator()(std::string& text) { text = take(get<std::uint64_t>()); }
  void operator()(std::filesystem::path& path) { path = get<std::string>(); }
};

// Each list of fields stands once, and serves both directions.
void source_fields(auto& statistics, auto& field) {
  [&](auto&... each) { (field(each), ...); }(
      statistics.model.bytes, statistics.model.crc, statistics.dataset.bytes, statistics.dataset.crc,
      statistics.data.path, statistics.data.kind, statistics.data.preprocessing, statistics.data.available,
      statistics.data.skipped_files, statistics.data.samples, statistics.batch, statistics.shard.index,
      statistics.shard.count, statistics.shard_samples);
}

void sketch_fields(auto& name, auto& counts, auto& field) {
  [&](auto&... each) { (field(each), ...); }(name, counts.min, counts.max, counts.zeros, counts.non_finite);
}

void channel_fields(auto& entry, auto& field) {
  [&](auto&... each) { (field(each), ...); }(entry.min, entry.max, entry.sum, entry.squares);
}

void read_channels(Reader& reader, Observations& observations) {
  const auto name = reader.get<std::string>();
  observe::ChannelTotals totals{reader.get<std::int64_t>()};
  while (!reader.bytes.empty()) channel_fields(totals.entries.emplace_back(), reader);
  if (!observations.channels.try_emplace(name, std::move(totals)).second)
    fail("the channels of tensor {} are there twice", quote(name));
}

void read_sketch(Reader& reader, Sketches& sketches) {
  std::string name;
  kernels::SketchCounts counts;
  sketch_fields(name, counts, reader);
  while (!reader.bytes.empty()) {
    const auto [octave, is_new] = counts.octaves.try_emplace(reader.get<std::uint16_t>());
    if (!is_new) fail("tensor {} has an octave twice", quote(name));
    reader(octave->second);
  }
  if (!sketches.try_emplace(name, std::move(counts)).second) fail("tensor {} is there twice", quote(name));
}

/// Sections that hold no observations go to `other`, which says whether it knows them.
void read_sections(Reader file, Observations& observations,
                   const std::function<bool(std::string_view tag, Reader& section)>& other = {}) {
  while (!file.bytes.empty()) {
    const std::string_view tag = file.take(4);
    Reader section{file.take(file.get<std::uint64_t>())};
    if (tag == "SKCH") {
      read_sketch(section, observations.sketches);
    } else if (tag == "chan") {
      read_channels(section, observations);
    } else if (!(other && other(tag, section)) && (tag[0] < 'a' || tag[0] > 'z')) {
      fail("its section {} needs a later release of bitgauge", quote(tag));
    }
  }
}

Statistics read_body(Reader file) {
  Statistics statistics{.shard = {.count = 0}};
  read_sections(file, statistics.observations, [&](std::string_view tag, Reader& section) {
    if (tag == "SRCE") source_fields(statistics, section);
    if (tag == "HELD") read_sections(section, statistics.held_out.emplace());
    return tag == "SRCE" || tag == "HELD";
  });
  const auto within = [](std::int64_t value, std::int64_t most) { return value >= 0 && value <= most; };
  const DataSummary& data = statistics.data;
  const bool valid = within(statistics.shard.count, most_shards) &&
                     within(statistics.shard.index, statistics.shard.count - 1) &&
                     within(data.available, most_samples) && within(data.skipped_files, most_samples) &&
                     within(data.samples, data.available) && within(statistics.shard_samples, data.samples);
  if (!valid) fail("it does not say which samples it is of");
  return statistics;
}

void add_section(Writer& body, std::string_view tag, const Writer& section) {
  body.bytes += tag;
  body(section.bytes);
}

void add_sections(Writer& body, const Observations& observations) {
  for (const auto& [name, sketch] : observations.sketches) {
    Writer section;
    sketch_fields(name, sketch.counts(), section);
    for (const auto& [octave, bins] : sketch.counts().octaves) {
      section(static_cast<std::uint16_t>(octave));
      section(bins);
    }
    add_section(body, "SKCH", section);
  }
  for (const auto& [name, totals] : observations.channels) {
    Writer section;
    section(name);
    section(totals.count);
    for (const auto& entry : totals.entries) channel_fields(entry, section);
    add_section(body, "chan", section);
  }
}

}  // namespace

std::string encode(const Statistics& statistics) {
  Writer body;
  Writer source;
  source_fields(statistics, source);
  add_section(body, "SRCE", source);
  add_sections(body, statistics.observations);
  if (statistics.held_out) {
    Writer held;
    add_sections(held, *statistics.held_out);
    add_section(body, "HELD", held);
  }

  Writer file{std::string(magic)};
  file(version);
  file(body.bytes);
  file(checksum(file.bytes));
  return std::move(file.bytes);
}

Statistics decode(std::string_view bytes, const std::string& origin) {
  if (!magic.starts_with(bytes.substr(0, magic.size())))
    fail("{} is not a statistics file of bitgauge", origin);
  if (bytes.size() < header_size + sizeof(std::uint32_t)) fail("{} is truncated", origin);
  Reader file{bytes.substr(magic.size())};
  if (const auto found = file.get<std::uint32_t>(); found != version) {
    fail("{} has format version {}, and this release of bitgauge reads version {}", origin, found, version);
  }
  const auto length = file.get<std::uint64_t>();
  if (length > file.bytes.size() - sizeof(std::uint32_t)) fail("{} is truncated", origin);
  const Reader sections{file.take(length)};
  if (file.get<std::uint32_t>() != checksum(bytes.substr(0, header_size + length)) || !file.bytes.empty()) {
    fail("{} is damaged: its checksum does not match", origin);
  }
  try {
    Statistics statistics = read_body(sections);
    statistics.origin = origin;
    return statistics;
  } catch (const Error& error) {
    fail("{} cannot be used: {}", origin, error.what());
  }
}

Statistics read_statistics(const std::filesystem::path& path) {
  return decode(data::read_file(path, file_size_limit, "a statistics file"), quote(path.string()));
}

}  // namespace bitgauge::calibration
