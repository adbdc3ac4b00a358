// bitgauge._elementwise: the elementwise compiler. It is a module of its own because it holds LLVM.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bitgauge/elementwise.h"
#include "common/host.h"
#include "common/stream.h"
#include "core/fail.h"
#include "elementwise/program.h"

namespace bitgauge::python {
namespace {

using namespace elementwise;
using namespace nb::literals;

using Objects = nb::typed<nb::list, nb::any>;

/// Each item is a float or a capsule.
std::vector<Argument> arguments_of(const nb::list& items) {
  std::vector<Argument> arguments;
  arguments.reserve(items.size());
  for (const nb::handle item : items) {
    if (PyFloat_Check(item.ptr())) {
      arguments.emplace_back(PyFloat_AS_DOUBLE(item.ptr()));
    } else {
      arguments.emplace_back(TensorView(view_of(item)));
    }
  }
  return arguments;
}

void run(const Function& function, const Objects& argument_items, const Objects& result_items,
         nb::handle stream) {
  const std::vector<Argument> arguments = arguments_of(argument_items);
  std::vector<MutableTensorView> results;
  results.reserve(result_items.size());
  for (const nb::handle item : result_items) results.push_back(view_of(item));

  std::int64_t largest = results.empty() ? 0 : results[0].size();
  for (const Argument& argument : arguments) {
    if (const auto* tensor = std::get_if<TensorView>(&argument)) largest = std::max(largest, tensor->size());
  }
  const CallExecutor executor(stream);
  const ReleaseGil released(largest);
  function.run(arguments, results, executor);
}

/// An operand is "number", "sum" or the name of a type.
Operand operand_named(std::string_view name) {
  if (name == "number") return {Operand::Kind::number};
  if (name == "sum") return {Operand::Kind::sum};
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    if (name == name_of(dtype)) return {Operand::Kind::tensor, dtype};
  }
  fail<TypeError>("elementwise: dtype needs to be float16, bfloat16, float32 or float64, but is {}",
                  quote(name));
}

Signature signature_of(std::string_view arithmetic, const std::vector<std::string>& operands) {
  Signature signature{operand_named(arithmetic).dtype};
  for (const std::string& name : operands) signature.operands.push_back(operand_named(name));
  return signature;
}

void bind_function(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def_static("parse", &Function::parse, "ir"_a)
      .def_prop_ro("argument_count", &Function::argument_count)
      .def_prop_ro("result_count", &Function::result_count)
      .def_prop_ro("kernel_count", &Internals::kernel_count)
      .def("ir", &Function::ir)
      .def("gradient", &Function::gradient, "arguments"_a, "results"_a)
      .def(
          "result_type",
          [](const Function& function, const Objects& arguments) {
            const ResultType type = function.result_type(arguments_of(arguments));
            return std::pair(std::vector(type.shape.begin(), type.shape.end()), name_of(type.dtype));
          },
          "arguments"_a)
      .def("run", &run, "arguments"_a, "results"_a, "stream"_a.none() = nb::none())
      .def(
          "source",
          [](const Function& function, std::string_view device, std::string_view arithmetic,
             const std::vector<std::string>& operands) {
            if (device != "cpu" && device != "cuda") {
              fail<ValueError>(R"(source: the target is "cpu" or "cuda", not {})", quote(device));
            }
            return function.source(device == "cpu" ? Device::Kind::cpu : Device::Kind::cuda,
                                   signature_of(arithmetic, operands));
          },
          "device"_a, "arithmetic"_a, "operands"_a)
      .def(
          "cubin",
          [](const Function& function, std::string_view architecture, std::string_view arithmetic,
             const std::vector<std::string>& operands) {
            std::string code;
            {
              const nb::gil_scoped_release released;
              code = function.cubin(signature_of(arithmetic, operands), architecture);
            }
            return nb::bytes(code.data(), code.size());
          },
          "architecture"_a, "arithmetic"_a, "operands"_a);
}

void bind_builder(nb::module_& module) {
  // A value does not keep its builder alive: the lowering holds both, and lets go of them together.
  nb::class_<Value>(module, "Value")
      .def_prop_ro("constant", &Value::constant)
      .def_prop_ro("is_condition", &Internals::is_condition);
  nb::class_<Builder>(module, "Builder")
      .def(nb::init<std::string, std::vector<std::string>>(), "name"_a, "arguments"_a)
      .def("argument", &Builder::argument, "index"_a)
      .def("constant", &Builder::constant, "value"_a)
      .def(
          "apply",
          [](Builder& builder, std::string_view name, const std::vector<Value>& operands) {
            const std::optional<Op> op = op_named(name);
            if (!op) fail<ValueError>("elementwise: no operation is called {}", quote(name));
            return builder.apply(*op, operands);
          },
          "name"_a, "operands"_a)
      .def("call", &Builder::call, "function"_a, "arguments"_a)
      .def("finish", &Builder::finish, "results"_a);
}

}  // namespace
}  // namespace bitgauge::python

NB_MODULE(_elementwise, module) {  // NOLINT(performance-unnecessary-value-param): the macro declares it
  using namespace bitgauge::python;
  translate_errors();
  // Functions live in the globals of users' modules, which Python need not clear before it exits.
  nb::set_leak_warnings(false);
  module.doc() = "The elementwise compiler. Private: use bitgauge.elementwise.";
  bind_function(module);
  bind_builder(module);
  module.def("cuda_compiler_available", &bitgauge::elementwise::cuda_compiler_available);
}
