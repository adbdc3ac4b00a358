#include "evaluate/selection.h"

#include <algorithm>

#include "calibrate/pass.h"

namespace bitgauge::evaluation {

using calibration::held_out;

void Selection::visit(std::int64_t wanted, const std::function<bool(bool)>& is_over, const Body& body) const {
  const auto sweep = [&](Shard part, bool is_unseen) {
    // Arrays can only be read in order, and a folder of images is often sorted by class.
    const std::int64_t spread =
        dataset.summary().kind != "arrays"
            ? std::max<std::int64_t>(samples / part.count / std::max<std::int64_t>(wanted, 1), 1)
            : 1;
    const auto was_seen = [&](std::int64_t index) { return dataset.takes(calibrated, index); };
    for (std::int64_t turn = 0; turn < spread && !is_over(is_unseen); ++turn) {
      const calibration::Pass pass{.dataset = dataset,
                                   .samples = samples,
                                   .shard = {part.index + turn * part.count, spread * part.count},
                                   .is_over = [&] { return is_over(is_unseen); }};
      pass.run("", {}, [&](data::Batch& batch) {
        if (unseen != Unseen::unused || std::ranges::none_of(batch.indices, was_seen) == is_unseen)
          body(batch, is_unseen);
      });
    }
  };
  if (unseen == Unseen::held_out) {
    for (std::int64_t turn = 0; turn < held_out.count; ++turn)
      sweep({(held_out.index + turn) % held_out.count, held_out.count}, turn == 0);
    return;
  }
  if (unseen == Unseen::unused || unseen == Unseen::all) sweep({}, true);
  if (unseen != Unseen::all) sweep({}, false);
}

}  // namespace bitgauge::evaluation
