#include "engine/observing_session.h"

#include <cstring>
#include <thread>

#include "core/fail.h"
#include "core/scratch_folder.h"
#include "engine/runtime.h"
#include "graph/marks.h"

namespace bitgauge::engine {
namespace {

/// The threads of the session that is running a kernel.
class KernelExecutor final : public Executor {
 public:
  KernelExecutor(Ort::KernelContext context, int threads) : context_(context), threads_(threads) {}

  int concurrency() const override { return threads_; }
  void run(std::int64_t count, Task task, void* context) const override {
    std::pair call{task, context};
    const auto forward = [](void* opaque, std::size_t index) {
      const auto& [function, argument] = *static_cast<decltype(call)*>(opaque);
      function(argument, static_cast<std::int64_t>(index));
    };
    context_.ParallelFor(forward, count, 0, &call);
  }

 private:
  Ort::KernelContext context_;
  int threads_;
};

struct Kernel {
  observe::Sketch& sketch;
  int threads;

  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Ort::ConstValue seen = context.GetInput(1);
    const auto count = static_cast<std::int64_t>(seen.GetTensorTypeAndShapeInfo().GetElementCount());
    sketch.observe({seen.GetTensorRawData(), DType::float32, {count}}, KernelExecutor(context, threads));

    // The output is declared an alias of the first input, so there is normally nothing to copy.
    const Ort::ConstValue through = context.GetInput(0);
    void* const output =
        context.GetOutput(0, through.GetTensorTypeAndShapeInfo().GetShape()).GetTensorMutableRawData();
    if (output != through.GetTensorRawData() && count > 0) {
      std::memcpy(output, through.GetTensorRawData(), through.GetTensorSizeInBytes());
    }
  }
};

}  // namespace

struct ObservingSession::Operator : Ort::CustomOpBase<Operator, Kernel> {
  Operator(std::size_t tensors, int threads)
      : sketches(tensors),
        threads(threads > 0 ? threads : std::max<int>(1, std::thread::hardware_concurrency())) {
    GetAliasMap = [](int** inputs, int** outputs) -> std::size_t {
      static int first = 0;
      *inputs = *outputs = &first;
      return 1;
    };
    ReleaseAliasMap = [](int*, int*) {};
    domain.Add(this);
  }

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): ONNX Runtime's base class calls them by name.
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    return new Kernel{
        sketches.at(Ort::ConstKernelInfo(info).GetAttribute<std::int64_t>(graph::observer_attribute)),
        threads};
  }
  const char* GetName() const { return graph::observer_op; }
  std::size_t GetInputTypeCount() const { return 2; }
  std::size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(std::size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  Session open(graph::Model model, std::span<const std::string> tensors, const SessionOptions& options) {
    const std::string name = quote(model.files().front().string());
    const auto with_observers = [&] {
      Ort::SessionOptions result = runtime_options(options);
      result.Add(domain);
      return result;
    };
    const ScratchFolder scratch;
    const auto marked = scratch.path() / "marked.onnx";
    const auto optimised = scratch.path() / "optimised.onnx";
    graph::add_marks(model, tensors);
    model.save(marked, true);

    // This session is made only for the graph that it saves. Weights go to a file apart, which we need not
    // read.
    Ort::SessionOptions optimising = with_observers();
    optimising.SetOptimizedModelFilePath(optimised.c_str());
    optimising.AddConfigEntry("session.optimized_model_external_initializers_file_name", "optimised.data");
    optimising.AddConfigEntry("session.disable_prepacking", "1");
    open_session(marked, optimising, name);
    graph::thread_marks(optimised);

    Ort::SessionOptions running = with_observers();
    running.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    // A planned block is allocated beside the memory of the first run, and again for every new input shape.
    running.DisableMemPattern();
    return Session(std::make_unique<Session::State>(open_session(optimised, running, name), name));
  }

  mutable std::vector<observe::Sketch> sketches;
  int threads;
  Ort::CustomOpDomain domain{graph::observer_domain};
};

ObservingSession::ObservingSession(const graph::Model& model, std::span<const std::string> tensors,
                                   const SessionOptions& options)
    : operator_((runtime(), std::make_unique<Operator>(tensors.size(), options.threads))),
      session_(operator_->open(model, tensors, options)) {}

ObservingSession::~ObservingSession() = default;

Session::Result ObservingSession::run(std::span<const Tensor> inputs) { return session_.run(inputs); }

const std::vector<observe::Sketch>& ObservingSession::sketches() const { return operator_->sketches; }

}  // namespace bitgauge::engine
