#include "runtime/twin_session.h"

#include <algorithm>

#include "runtime/ort.h"
#include "runtime/twin.h"

namespace bitgauge::runtime {
namespace {

struct Meet {
  std::size_t index;
  const TwinSession::Meeting& meeting;

  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    std::array<std::vector<std::int64_t>, 2> shapes;
    std::array<std::span<const float>, 2> sides;
    for (const int side : {0, 1}) {
      const Ort::ConstValue value = context.GetInput(side);
      shapes[side] = value.GetTensorTypeAndShapeInfo().GetShape();
      sides[side] = {value.GetTensorData<float>(), value.GetTensorSizeInBytes() / sizeof(float)};
    }
    if (shapes[0] == shapes[1] && meeting(index, Dims(shapes[0]), sides[0], sides[1])) sides[1] = sides[0];
    for (const int side : {0, 1})
      std::ranges::copy(sides[side], context.GetOutput(side, shapes[side]).GetTensorMutableData<float>());
  }
};

}  // namespace

struct TwinSession::Operator : Ort::CustomOpBase<Operator, Meet> {
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): ONNX Runtime's base class calls them by name.
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    const auto index = Ort::ConstKernelInfo(info).GetAttribute<std::int64_t>(meeting_attribute);
    return new Meet{static_cast<std::size_t>(index), meeting};
  }
  const char* GetName() const { return meeting_op; }
  std::size_t GetInputTypeCount() const { return 2; }
  std::size_t GetOutputTypeCount() const { return 2; }
  auto GetInputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  auto GetOutputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  Session open(const ir::Model& twin, int threads) {
    const std::string name = "the two models side by side";
    Ort::SessionOptions options = runtime_options({.threads = threads, .integer_kernels = false});
    domain.Add(this);
    options.Add(domain);
    options.DisableMemPattern();
    // Between two meetings there is little to fuse, and the blocked layout would be undone at each.
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
    return Session(std::make_unique<Session::State>(open_session(twin, options, name), name));
  }

  Meeting meeting;
  Ort::CustomOpDomain domain{meeting_domain};
};

TwinSession::TwinSession(const ir::Model& twin, int threads)
    : operator_((environment(), std::make_unique<Operator>())), session_(operator_->open(twin, threads)) {}

TwinSession::~TwinSession() = default;

void TwinSession::run(std::span<const Tensor> inputs, const Meeting& meeting) {
  operator_->meeting = meeting;
  session_.run(inputs);
}

}  // namespace bitgauge::runtime
