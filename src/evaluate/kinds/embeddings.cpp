#include <cmath>

#include "evaluate/bars.h"
#include "evaluate/kinds/judge.h"
#include "evaluate/tally.h"

namespace bitgauge::evaluation {
namespace {

class EmbeddingJudge final : public Judge {
 public:
  EmbeddingJudge(std::size_t index, int axis) : index_(index), axis_(axis) {}

  double add(const Pair& pair) override {
    const Sample& expected = *pair.expected[index_];
    if (axis_ >= expected.shape.size()) return 0;
    const Rows rows(expected.shape, axis_);
    Tally of_vectors;
    rows.for_each(expected, [&](std::int64_t first) {
      double product = 0;
      double theirs = 0;
      double ours = 0;
      for (std::int64_t c = 0; c < rows.length; ++c) {
        const double x = expected.values[first + c * rows.stride];
        const double y = pair.actual[index_]->values[first + c * rows.stride];
        product += x * y;
        theirs += x * x;
        ours += y * y;
      }
      if (std::isnormal(theirs))
        of_vectors.add(std::isnormal(ours) ? std::max(1 - product / std::sqrt(theirs * ours), 0.0) : 1);
    });
    if (of_vectors.count > 0) distances_.add(of_vectors.mean());
    return of_vectors.mean();
  }

  double tolerance() const override { return 1 - bars::cosine; }

  std::vector<Measure> measures() const override {
    if (distances_.count == 0) return {};
    Measure mean{Quantity::cosine, 1 - distances_.mean(), bars::cosine};
    if (const auto interval = distances_.interval()) mean.interval = {1 - interval->high, 1 - interval->low};
    return {mean, {Quantity::worst_cosine, 1 - distances_.most, bars::worst_cosine}};
  }

  std::optional<double> working_bar(Quantity quantity) const override {
    return quantity == Quantity::cosine ? std::optional(bars::working::cosine) : std::nullopt;
  }

 private:
  std::size_t index_;
  int axis_;
  /// 1 less the cosine, for each sample.
  Tally distances_;
};

}  // namespace

std::unique_ptr<Judge> judge_embeddings(std::size_t index, const Reading& reading) {
  return std::make_unique<EmbeddingJudge>(index, reading.axis);
}

}  // namespace bitgauge::evaluation
