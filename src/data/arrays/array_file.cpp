#include "data/arrays/array_file.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/fail.h"
#include "data/arrays/archive.h"
#include "data/arrays/test_data_set.h"
#include "data/batching.h"
#include "data/signatures.h"

namespace bitgauge::data {
namespace {

std::string quoted_list(const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  std::vector<std::string> shown;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) shown.push_back(quote(names[i]));
  return fmt::format("{}{}", fmt::join(shown, ", "), names.size() > most ? ", ..." : "");
}

bool is_archive(File& file) { return file.read_text(0, signature::longest).starts_with(signature::zip); }

ArrayReader open_npy(std::unique_ptr<ByteSource> source, const InputSpec& input) {
  const NpyHeader header = read_npy_header(*source);
  return {std::move(source), header, input};
}

std::vector<ArrayReader> open_readers(std::span<const std::filesystem::path> paths,
                                      std::span<const InputSpec> inputs) {
  const std::filesystem::path& path = paths.front();
  if (is_test_input(path)) return open_test_data_set(paths, inputs);
  std::vector<ArrayReader> readers;
  auto file = std::make_unique<File>(path);
  if (!is_archive(*file)) {
    if (inputs.size() > 1) {
      std::vector<std::string> names;
      for (const InputSpec& input : inputs) names.push_back(input.name);
      fail<ValueError>(
          "the model has the inputs {}, but {} holds one array; use numpy.savez, with those names",
          quoted_list(names), file->name());
    }
    readers.push_back(open_npy(std::move(file), inputs.front()));
    return readers;
  }
  const Archive archive(path);
  const std::vector<std::string>& names = archive.arrays();
  for (const InputSpec& input : inputs) {
    const bool lone = inputs.size() == 1 && names.size() == 1;
    if (!lone && std::ranges::find(names, input.name) == names.end()) {
      fail<ValueError>("input {} needs an array of that name, but {} holds {}", quote(input.name),
                       file->name(), quoted_list(names));
    }
    readers.push_back(open_npy(archive.open(lone ? names.front() : input.name), input));
  }
  return readers;
}

/// What to do about images whose channels are at the wrong end, if that is the trouble.
std::string_view layout_hint(const Dims& shape, const Dims& declared) {
  if (declared.size() != 4 || shape.size() < 3) return "";
  const std::int64_t* last = shape.end() - 3;
  const Dims wanted = without_axis(declared, 0);
  if (fits({last[2], last[0], last[1]}, wanted)) return "; transpose it to channels-first";
  if (fits({last[1], last[2], last[0]}, wanted)) return "; transpose it to channels-last";
  return "";
}

/// The inputs with the shapes that their arrays have, in which a string is one element.
std::vector<InputSpec> as_saved(std::span<const InputSpec> inputs) {
  std::vector<InputSpec> saved(inputs.begin(), inputs.end());
  for (InputSpec& input : saved) {
    if (input.is_text && input.shape) input.shape = without_axis(*input.shape, input.shape->size() - 1);
  }
  return saved;
}

[[noreturn]] void refuse_shape(const ArrayReader& array, const std::string& input, const Dims& declared) {
  fail<ValueError>("input {} needs shape {}, but {} holds {}{}", quote(input), shape_text(declared),
                   array.name(), to_string(array.shape()), layout_hint(array.shape(), declared));
}

struct Match {
  Feed feed;
  std::int64_t samples = 1;
  /// The array is a valid tensor for its input as it stands, and no other length along axis 0 would be.
  bool complete = false;
};

Match match(const ArrayReader& array, const InputSpec& input) {
  using enum Feed::Kind;
  const Dims& shape = array.shape();
  const Dims rest = without_axis(shape, 0);
  if (shape.empty() && input.shape.value_or(Dims()).empty()) return {{shared, shape}, 1, true};
  if (!input.shape) return {{batched, rest}, shape[0]};

  const Dims& declared = *input.shape;
  if (!declared.empty()) {
    const Dims sample = without_axis(declared, 0);
    if (!shape.empty() && fits(rest, sample)) return {{batched, rest}, shape[0], shape[0] == declared[0]};
    if (fits(shape, sample)) return {{batched, shape}, 1};
    // numpy.stack of batches of one.
    if (!rest.empty() && rest[0] == 1 && fits(without_axis(rest, 0), sample)) {
      return {{batched, without_axis(rest, 0)}, shape[0]};
    }
  }
  if (!shape.empty() && fits(rest, declared)) return {{unbatched, rest}, shape[0]};
  refuse_shape(array, input.name, declared);
}

std::optional<std::int64_t> batch_fixed_by(const Feed& feed, const InputSpec& input) {
  if (feed.kind == Feed::Kind::unbatched) return 1;
  if (feed.kind == Feed::Kind::shared || !input.shape || (*input.shape)[0] < 1) return std::nullopt;
  return (*input.shape)[0];
}

bool is_empty(const ArrayReader& array) { return element_count(array.shape()) == 0; }

[[noreturn]] void refuse_empty(const ArrayReader& array) {
  fail("{} holds no values: its shape is {}", array.name(), to_string(array.shape()));
}

/// An empty cache is an input like any other, but a scalar beside empty arrays is no sample.
void check_some_values(std::span<const ArrayReader> arrays) {
  const auto empty = std::ranges::find_if(arrays, is_empty);
  const auto has_values = [](const ArrayReader& array) { return !array.shape().empty() && !is_empty(array); };
  if (empty != arrays.end() && std::ranges::none_of(arrays, has_values)) refuse_empty(*empty);
}

/// Whether a later, dynamic axis has one entry for each sample, as in a recurrent state [layers, N, size].
bool has_batch_inside(const Dims& shape, const InputSpec& input, std::int64_t samples) {
  for (int axis = 1; input.shape && axis < shape.size(); ++axis) {
    if ((*input.shape)[axis] == InputSpec::dynamic && shape[axis] == samples) return true;
  }
  return false;
}

}  // namespace

void ArrayFile::take_as_one_run() {
  feeds.clear();
  for (const ArrayReader& array : arrays) feeds.push_back({Feed::Kind::shared, array.shape()});
  samples = 1;
  fixed_batch = 1;
  is_one_run = true;
}

Dims ArrayFile::tensor_shape(std::size_t input, std::int64_t rows) const {
  const auto& [kind, sample_shape] = feeds[input];
  Dims shape = kind == Feed::Kind::batched ? with_first_axis(rows, sample_shape) : sample_shape;
  if (const std::optional<std::int64_t> width = arrays[input].text_width()) shape.push_back(*width);
  return shape;
}

ArrayFile::ArrayFile(std::span<const std::filesystem::path> paths, std::span<const InputSpec> model_inputs,
                     const DataOptions& options)
    : arrays(open_readers(paths, model_inputs)) {
  const std::vector<InputSpec> inputs = as_saved(model_inputs);
  check_some_values(arrays);
  if (is_test_input(paths.front())) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Dims>& declared = inputs[i].shape;
      if (declared && !fits(arrays[i].shape(), *declared)) refuse_shape(arrays[i], inputs[i].name, *declared);
    }
    take_as_one_run();
    return;
  }
  std::vector<Match> matches;
  matches.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    matches.push_back(match(arrays[i], inputs[i]));
    if (const auto& shape = inputs[i].shape) fits_one_run &= fits(arrays[i].shape(), *shape);
  }

  // The number of samples comes from an array that could not be a shared one, where there is such an array.
  const auto leader = std::ranges::min_element(matches, {}, [](const Match& one) {
    return std::pair(one.complete, one.feed.kind == Feed::Kind::shared);
  });
  samples = leader->samples;

  const auto disagrees = [&](const Match& one) { return one.samples != samples && !one.complete; };
  bool has_samples = false;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    has_samples |= matches[i].samples == samples && !is_empty(arrays[i]);
  const auto rival = std::ranges::find_if(matches, disagrees);
  if (rival != matches.end() || !has_samples) {
    if (fits_one_run) {
      take_as_one_run();
      return;
    }
    const ArrayReader& leading = arrays[leader - matches.begin()];
    if (rival == matches.end()) refuse_empty(leading);
    fail<ValueError>("{} holds {} samples, but {} holds {}", leading.name(), samples,
                     arrays[rival - matches.begin()].name(), rival->samples);
  }

  bool can_be_cut = true;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Feed& feed = feeds.emplace_back(matches[i].feed);
    if (matches[i].samples != samples) {
      feed = {Feed::Kind::shared, arrays[i].shape()};
      if (fits_one_run && has_batch_inside(arrays[i].shape(), inputs[i], samples)) can_be_cut = false;
    }
    if (const std::optional<std::int64_t> fixed = batch_fixed_by(feed, inputs[i])) {
      if (fixed_batch && *fixed_batch != *fixed) {
        fail<ValueError>("input {} takes {} samples of {} at a time, but an earlier input takes {}",
                         quote(inputs[i].name), *fixed, arrays[i].name(), *fixed_batch);
      }
      check_batch_option(options, inputs[i], *fixed);
      fixed_batch = fixed;
    }
  }
  if (!can_be_cut) fixed_batch = samples;
}

std::vector<std::string> array_names(std::span<const std::filesystem::path> paths) {
  if (is_test_input(paths.front())) return tensor_names(paths);
  File file(paths.front());
  return is_archive(file) ? Archive(paths.front()).arrays() : std::vector<std::string>();
}

}  // namespace bitgauge::data
