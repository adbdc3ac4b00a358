#include "engine/session.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/fail.h"
#include "engine/inputs.h"
#include "engine/runtime.h"
#include "graph/element_types.h"

namespace bitgauge::engine {
namespace {

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

Ort::Value borrow(const TensorView& tensor) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  return Ort::Value::CreateTensor(
      memory, const_cast<void*>(tensor.data), tensor.size() * size_of(tensor.dtype), tensor.shape.begin(),
      tensor.shape.size(), static_cast<ONNXTensorElementDataType>(graph::onnx_type_of(tensor.dtype)));
}

Tensor copy_of(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const int type = info.GetElementType();
  const std::optional<DType> dtype = graph::dtype_of(type);
  if (!dtype) fail<TypeError>("tensors of ONNX element type {} are not supported", type);
  Tensor tensor(*dtype, Dims(info.GetShape()));
  std::copy_n(static_cast<const std::byte*>(value.GetTensorRawData()), tensor.bytes().size(),
              tensor.bytes().data());
  return tensor;
}

}  // namespace

Session::State::State(Ort::Session opened, std::string name)
    : session(std::move(opened)), name(std::move(name)), inputs(session.GetInputNames()) {
  for (std::size_t index = 0; std::string& output : session.GetOutputNames()) {
    const Ort::TypeInfo type = session.GetOutputTypeInfo(index++);
    if (type.GetONNXType() == ONNX_TYPE_TENSOR &&
        graph::dtype_of(type.GetTensorTypeAndShapeInfo().GetElementType())) {
      outputs.push_back(std::move(output));
    }
  }
  if (outputs.empty()) fail("{} has no output that is a tensor of numbers", this->name);
}

Session::Session(const std::filesystem::path& path, const SessionOptions& options, const std::string& name)
    : Session(std::make_unique<State>(open_session(path, runtime_options(options), name), name)) {}
Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&& other) noexcept = default;
Session::~Session() = default;

const std::vector<std::string>& Session::input_names() const { return state_->inputs; }

const std::vector<std::string>& Session::output_names() const { return state_->outputs; }

Session::Result Session::run(std::span<const Tensor> inputs) const { return run(views_of(inputs)); }

Session::Result Session::run(std::span<const TensorView> inputs) const {
  if (inputs.size() != state_->inputs.size()) {
    fail<ValueError>("{} takes {} inputs, but got {}", state_->name, state_->inputs.size(), inputs.size());
  }
  try {
    std::vector<Ort::Value> values;
    values.reserve(inputs.size());
    for (const TensorView& input : inputs) values.push_back(borrow(input));
    const auto input_names = pointers_to(state_->inputs);
    const auto output_names = pointers_to(state_->outputs);

    // Run returns once the outputs are in host memory, so on a GPU too this times the work, not its launch.
    const auto start = std::chrono::steady_clock::now();
    const auto outputs = state_->session.Run(Ort::RunOptions(), input_names.data(), values.data(),
                                             values.size(), output_names.data(), output_names.size());
    Result result{.time = std::chrono::steady_clock::now() - start};
    for (const Ort::Value& output : outputs) result.outputs.push_back(copy_of(output));
    return result;
  } catch (const Ort::Exception& error) {
    fail("{} failed to run: {}", state_->name, printable(error.what()));
  }
}

std::filesystem::path Session::finish_recording() {
  return state_->session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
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

bool host_has_exact_dot_products() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vnni") || __builtin_cpu_supports("avxvnni");
#else
  return true;
#endif
}

}  // namespace bitgauge::engine
