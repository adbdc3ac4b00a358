#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "data/dataset.h"
#include "onnx/arrays.h"
#include "onnx/bindings.h"

namespace bitgauge::python {
namespace {

using namespace nb::literals;

struct Images {
  explicit Images(const DataOptions& options) {
    const InputSpec input{.name = "image"};
    dataset = data::open_dataset(options, {&input, 1});
    if (dataset->summary().kind != "images")
      fail<ValueError>("{} holds {}, not images", quote(options.path.string()), dataset->summary().kind);
    count = std::min(dataset->summary().available, options.samples.value_or(dataset->summary().available));
  }

  std::unique_ptr<data::Dataset> dataset;
  std::int64_t count;
};

struct ImagePass {
  explicit ImagePass(const Images& images) : stream(images.dataset->stream(images.count, {})) {}

  /// The pixels and the files' names, or None at the end.
  nb::object next() {
    std::optional<data::Batch> batch;
    {
      const nb::gil_scoped_release released;
      const std::scoped_lock lock(mutex);
      batch = stream->next();
    }
    if (!batch) return nb::none();
    const std::vector<std::filesystem::path> files(batch->files.begin(), batch->files.end());
    return nb::make_tuple(to_python(std::move(batch->inputs.front())), files);
  }

  std::unique_ptr<data::BatchStream> stream;
  std::mutex mutex;
};

}  // namespace

void bind_images(nb::module_& module) {
  nb::class_<Images>(module, "Images")
      .def(nb::init<const DataOptions&>(), "options"_a, nb::call_guard<nb::gil_scoped_release>())
      .def_ro("count", &Images::count);
  nb::class_<ImagePass>(module, "ImagePass")
      .def(nb::init<const Images&>(), "images"_a, nb::keep_alive<1, 2>())
      .def("next", &ImagePass::next);
}

}  // namespace bitgauge::python
