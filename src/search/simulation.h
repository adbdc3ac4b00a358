// The float model, in which any of a proposal's roundings can be switched on. It is loaded once, so trying
// one costs a run and no more.
#pragma once

#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "evaluate/check.h"
#include "formats/weights.h"
#include "runtime/tap_session.h"
#include "search/sites.h"

namespace bitgauge::search {

class Simulation {
 public:
  /// `sites` are those of `layout`, which is that of `model`. They and `check` must outlive this object.
  Simulation(const ir::Model& model, const targets::Layout& layout, Sites& sites,
             const evaluation::Check& check, int threads);

  /// Takes the check's worst batches as probes, up to about so many samples, and runs them in float. That
  /// sets the work of each unit. Returns each source's noise over the signal, where it arises.
  BySource survey(std::int64_t samples);
  std::int64_t probe_samples() const { return probe_samples_; }

  /// What these sources together do to the outputs of the probes.
  double harm(std::span<const Source> sources);

  /// Shows `see` what each layer reads in the float model.
  void watch_inputs(const data::Batch& batch,
                    const std::function<void(std::size_t unit, const TensorView& input)>& see);
  const std::vector<std::string>& input_names() const { return session_->session().input_names(); }
  /// Gives a unit's one weight another rounding. Its bias takes up the `mean_errors`, if it can.
  void replace(std::size_t unit, const formats::QuantizedWeight& rounded, std::vector<double> mean_errors);

 private:
  struct OfActivation {};
  /// The rows that a lookup gives.
  struct OfRows {};
  struct OfWeight {
    formats::FilterLayout layout;
    formats::QuantizedWeight rounded;
  };
  struct OfBias {
    /// Those of the weight, which it takes up; may be empty.
    std::vector<double> mean_errors;
  };
  struct Tap {
    /// Of an activation, or else of a unit.
    std::size_t index;
    std::variant<OfActivation, OfRows, OfWeight, OfBias> what;
  };

  void add_taps(ir::Model& model, const targets::Layout& layout);
  std::vector<Tensor> run(const data::Batch& batch, const runtime::TapSession::Tap& tap, data::Extent extent);
  void count_work();
  void round(const Tap& tap, const Source& source, std::span<float> values, const TensorView& after) const;

  Sites& sites_;
  const targets::Target& target_;
  const evaluation::Check& check_;
  std::vector<Tap> taps_;
  std::unique_ptr<runtime::TapSession> session_;
  /// The outputs for each probe, with nothing rounded.
  std::vector<std::vector<Tensor>> exact_;
  std::int64_t probe_samples_ = 0;
};

}  // namespace bitgauge::search
