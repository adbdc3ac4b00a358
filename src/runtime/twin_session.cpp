#include "runtime/twin_session.h"

#include <algorithm>

#include "runtime/float_operator.h"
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

struct TwinSession::Operator : FloatOperator<Meet, Meeting> {
  Operator() : FloatOperator(meeting_domain, meeting_op, 2) {}
};

TwinSession::TwinSession(const ir::Model& twin, int threads)
    : operator_((environment(), std::make_unique<Operator>())),
      session_(operator_->open(twin, threads, "the two models side by side")) {}

TwinSession::~TwinSession() = default;

std::vector<Tensor> TwinSession::run(std::span<const Tensor> inputs, const Meeting& meeting) {
  operator_->callback = meeting;
  return session_.run(inputs).outputs;
}

}  // namespace bitgauge::runtime
