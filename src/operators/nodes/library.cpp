// The entry point of libbitgauge_operators.so.
#include "operators/nodes/registry.h"

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  const OrtApi* const api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "bitgauge's operators need a newer ONNX Runtime");
  Ort::InitApi(api);
  try {
    bitgauge::operators::register_operators(options, 0);
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_FAIL, error.what());
  }
}
