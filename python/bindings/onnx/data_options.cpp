#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitgauge/data.h"
#include "onnx/bindings.h"

namespace bitgauge::python {
namespace {

using Count = std::optional<std::int64_t>;
using Word = std::optional<std::string>;

template <class Enum>
std::optional<Enum> optional_choice(const char* keyword, const Word& word) {
  return word ? std::optional(choice<Enum>(keyword, *word)) : std::nullopt;
}

}  // namespace

void bind_data_options(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<DataOptions>(module, "DataOptions")
      .def(
          "__init__",
          [](DataOptions* self, const std::filesystem::path& path, Count samples, Count batch,
             std::optional<int> workers) { new (self) DataOptions{path, samples, batch, workers}; },
          "path"_a, "samples"_a.none(), "batch"_a.none(), "workers"_a.none())
      .def(
          "set_images",
          [](DataOptions& self, const std::vector<std::int64_t>& size, const Word& fit,
             std::optional<int> pad, const std::vector<float>& mean, const std::vector<float>& deviation,
             bool bgr, const Word& filter, std::optional<double> crop) {
            self.image = {size, optional_choice<Fit>("fit", fit),          pad, mean, deviation,
                          bgr,  optional_choice<Filter>("filter", filter), crop};
          },
          "size"_a, "fit"_a.none(), "pad"_a.none(), "mean"_a, "std"_a, "bgr"_a, "filter"_a.none(),
          "crop"_a.none())
      .def(
          "set_text",
          [](DataOptions& self, const std::vector<std::string>& columns, const std::string& tokenizer,
             Count max_length) { self.text = {columns, tokenizer, max_length}; },
          "columns"_a, "tokenizer"_a, "max_length"_a.none())
      .def(
          "set_steps",
          [](DataOptions& self, Count rate, const std::map<std::string, std::string>& state,
             const std::map<std::string, double>& constants, Count chunk, Count context) {
            self.rate = rate;
            self.steps = {state, constants, chunk, context};
          },
          "rate"_a.none(), "state"_a, "constants"_a, "chunk"_a.none(), "context"_a.none());
}

}  // namespace bitgauge::python
