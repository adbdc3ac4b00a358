#include "engine/inject.h"

#include "bitgauge/quantize.h"
#include "calibrate/pass.h"
#include "core/fail.h"
#include "ir/files.h"
#include "operators/step.h"
#include "pipeline/output_file.h"
#include "runtime/session.h"

namespace bitgauge {

InjectSummary inject(const InjectOptions& options) {
  calibration::announce(options.progress, "reading");
  ir::Model model = ir::load(options.model);
  const std::string name = name_of(model);
  InjectSummary summary{.model = {options.model}};
  for (const std::filesystem::path& file : model.header.files) summary.model.bytes += file_size(file);
  pipeline::OutputFile output(options.output, model.header.files, needs_external_data(model));
  if (model.header.opsets.contains(operators::domain)) fail("{} has bitgauge's operators already", name);
  summary.injected = engine::inject(model, name);
  if (summary.injected.empty()) fail("nothing in {} can be replaced: {}", name, engine::what_is_replaced);
  calibration::announce(options.progress, "writing");
  const runtime::Session loads(output.stage(model), {.threads = 1}, "the injected form of " + name);
  summary.output = output.commit();
  return summary;
}

}  // namespace bitgauge
