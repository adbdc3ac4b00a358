#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "bitgauge/quantize.h"
#include "calibrate/statistics.h"
#include "data/dataset.h"
#include "targets/apply.h"

namespace bitgauge::pipeline {

/// The page that `QuantizeOptions::report` asks for. Without one, every step does nothing.
class ReportFile {
 public:
  ReportFile();
  ReportFile(ReportFile&& other) noexcept;
  ~ReportFile();

  /// Fails at once if the page cannot be written, or would replace one of `inputs`.
  /// `options` must outlive this object.
  void reserve(const QuantizeOptions& options, std::span<const std::filesystem::path> inputs);
  /// No argument is needed afterwards.
  void note_plan(const targets::Rescaled& rescaled, const targets::Layout& layout,
                 const calibration::Sketches& sketches);
  void note_result(const ir::Model& model);
  /// Measures the layers, if there is a `dataset`, and writes the page beside its place.
  void stage(const QuantizeSummary& summary, const data::Dataset* dataset);
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitgauge::pipeline
