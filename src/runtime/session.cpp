#include "runtime/session.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "core/scratch_folder.h"
#include "data/file.h"
#include "ir/files.h"
#include "runtime/inputs.h"
#include "runtime/ort.h"
#include "runtime/values.h"

namespace bitgauge::runtime {
namespace {

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

bool holds_numbers(const Ort::TypeInfo& type) {
  return type.GetONNXType() == ONNX_TYPE_TENSOR &&
         ir::dtype_of(type.GetTensorTypeAndShapeInfo().GetElementType());
}

bool holds_maps_of_scores(const Ort::TypeInfo& type) {
  if (type.GetONNXType() != ONNX_TYPE_SEQUENCE) return false;
  const Ort::TypeInfo element = type.GetSequenceTypeInfo().GetSequenceElementType();
  return element.GetONNXType() == ONNX_TYPE_MAP && holds_numbers(element.GetMapTypeInfo().GetMapValueType());
}

std::filesystem::path end_profiling(Ort::Session& session) {
  return session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
}

/// Some releases escape the names of nodes in their record, and some do not.
bool escapes_recorded_names() {
  static const bool escapes = [] {
    const ScratchFolder scratch;
    ir::Model model =
        ir::parse(R"(<ir_version: 7, opset_import: ["": 13]> g (float x) => (float y) { y = Neg(x) })");
    model.nodes()[0]->name = R"(a"b)";
    Ort::Session session =
        open_session(model, runtime_options({.threads = 1, .recording_folder = scratch.path()}), "a probe");
    const float number = 0;
    const Ort::Value input = borrow(TensorView(&number, DType::float32, {}));
    const std::array names{"x", "y"};
    session.Run(Ort::RunOptions(), &names[0], &input, 1, &names[1], 1);
    return data::read_file(end_profiling(session), 1 << 20, "a record of nodes").find(R"(a\"b)") !=
           std::string::npos;
  }();
  return escapes;
}

}  // namespace

Session::State::State(Ort::Session opened, std::string name, bool scores_in_maps)
    : session(std::move(opened)), name(std::move(name)), fetched(session.GetOutputNames()) {
  for (std::size_t index = 0; std::string& input : session.GetInputNames()) {
    const Ort::TypeInfo type = session.GetInputTypeInfo(index++);
    if (type.GetONNXType() == ONNX_TYPE_OPTIONAL) continue;
    inputs.push_back(std::move(input));
    is_text.push_back(type.GetONNXType() == ONNX_TYPE_TENSOR &&
                      type.GetTensorTypeAndShapeInfo().GetElementType() ==
                          ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  }
  for (std::size_t index = 0; index < fetched.size(); ++index) {
    const Ort::TypeInfo type = session.GetOutputTypeInfo(index);
    if (holds_numbers(type) || (scores_in_maps && holds_maps_of_scores(type)))
      outputs.push_back(fetched[index]);
  }
  if (!outputs.empty()) fetched = outputs;
}

Session::Session(const std::filesystem::path& path, const SessionOptions& options, const std::string& name)
    : Session(std::make_unique<State>(open_session(path, runtime_options(options), name), name,
                                      options.scores_in_maps)) {}
Session::Session(const ir::Model& model, const SessionOptions& options, const std::string& name)
    : Session(std::make_unique<State>(open_session(model, runtime_options(options), name), name,
                                      options.scores_in_maps)) {}
Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&& other) noexcept = default;
Session::~Session() = default;

const std::vector<std::string>& Session::input_names() const { return state_->inputs; }

const std::vector<std::string>& Session::output_names() const { return state_->outputs; }

Session::Result Session::run(std::span<const Tensor> inputs) const { return run(views_of(inputs)); }

Session::Result Session::run(std::span<const TensorView> inputs,
                             std::span<const Replacement> replacements) const {
  if (inputs.size() != state_->inputs.size()) {
    fail<ValueError>("{} takes {} inputs, but got {}", state_->name, state_->inputs.size(), inputs.size());
  }
  try {
    std::vector<Ort::Value> values;
    values.reserve(inputs.size());
    for (std::size_t index = 0; index < inputs.size(); ++index)
      values.push_back(state_->is_text[index] ? to_strings(inputs[index]) : borrow(inputs[index]));
    auto input_names = pointers_to(state_->inputs);
    for (const Replacement& replacement : replacements) {
      input_names.push_back(replacement.name.c_str());
      values.push_back(borrow(replacement.values));
    }
    const auto output_names = pointers_to(state_->fetched);

    // Run returns once the outputs are in host memory, so on a GPU too this times the work, not its launch.
    const auto start = std::chrono::steady_clock::now();
    const auto outputs = state_->session.Run(Ort::RunOptions(), input_names.data(), values.data(),
                                             values.size(), output_names.data(), output_names.size());
    Result result{.time = std::chrono::steady_clock::now() - start};
    for (std::size_t index = 0; index < state_->outputs.size(); ++index)
      result.outputs.push_back(copy_of(outputs[index]));
    return result;
  } catch (const Ort::Exception& error) {
    fail("{} failed to run: {}", state_->name, printable(error.what()));
  }
}

std::vector<RecordedRun> Session::finish_recording() {
  return read_recording(end_profiling(state_->session), escapes_recorded_names());
}

Device parse_device(std::string_view argument, std::string_view text) {
  if (text == "cpu") return {};
  Device device{Device::Kind::cuda};
  if (text == "cuda") return device;
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), device.index);
    if (error == std::errc() && end == text.end() && device.index >= 0) return device;
  }
  fail<ValueError>("{} must be cpu, cuda or cuda:N, but is {}", argument, quote(text));
}

}  // namespace bitgauge::runtime
