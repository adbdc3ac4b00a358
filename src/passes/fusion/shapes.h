// What is known of the shapes in one graph before it runs. Exporters compute the same few lengths again in
// every layer, each version in its own way. Knowing the results makes the way irrelevant.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/input_spec.h"
#include "ir/model.h"
#include "passes/fusion/length.h"

namespace bitgauge::passes::fusion {

class Shapes {
 public:
  /// An axis of one of the model's inputs.
  struct Origin {
    ir::Value* input = nullptr;
    int axis = 0;
  };
  /// What a Slice or Split takes along one axis.
  struct Part {
    ir::Value* whole = nullptr;
    int axis = 0;
    Length start;
    Length end;

    bool operator==(const Part&) const = default;
  };
  struct Facts {
    std::optional<Lengths> shape;
    /// The elements of a scalar or short list of integers.
    std::optional<Lengths> content;
  };

  /// `graph` is tidy. Values that are added to it later can be asked about too.
  Shapes(const ir::Model& model, const ir::Graph& graph);

  /// These two give null if it is not known, and for null.
  const Lengths* of(ir::Value* value);
  const Lengths* content(ir::Value* value);
  /// The shape, if it has this rank.
  const Lengths* of(ir::Value* value, std::size_t rank);
  bool are_same(ir::Value* first, ir::Value* second);
  /// The content, if it has no symbols.
  std::optional<std::vector<std::int64_t>> numbers(ir::Value* value);
  /// With a null `whole` if `value` is no such part.
  Part part(ir::Value* value);

  /// Whether it follows from the shapes of the model's inputs. An axis that no rule explains has a symbol of
  /// its own, for which this is false.
  bool is_given(const Length& length) const;
  /// Rounded down. The same division gives the same symbol, so two strided paths are known to meet again.
  Length quotient(const Length& dividend, std::int64_t divisor);
  const Origin& origin(int symbol) const { return origins_[symbol]; }

 private:
  const Facts& find(ir::Value* value);
  Facts declared(ir::Value& input);
  Length new_symbol(Origin origin);

  const ir::Model& model_;
  const ir::Graph& graph_;
  std::vector<InputSpec> inputs_;
  std::unordered_map<const ir::Value*, Facts> facts_;
  std::vector<Origin> origins_;
  /// By the name that the file gives an axis, and its place.
  std::map<std::pair<std::string, int>, Length> named_;
  std::map<std::pair<Length::Terms, std::int64_t>, Length> quotients_;
};

/// What a rule gives for an axis that it cannot work out.
inline constexpr int unexplained = -1;
/// The rules for the operators that transformers use.
std::optional<Lengths> infer_shape(Shapes& shapes, ir::Value& value);
/// Those for convolutions, pools and their like.
std::optional<Lengths> infer_image_shape(Shapes& shapes, ir::Value& value);
/// `shape` is that of `value`, and has at most one axis.
std::optional<Lengths> infer_content(Shapes& shapes, ir::Value& value, const Lengths& shape);
/// Where an index of a Slice falls on an axis of this length.
std::optional<Length> place_on_axis(const Length& index, const Length& length);
/// Counted from the front, or -1 if there is no such axis.
int settle_axis(std::int64_t axis, std::size_t rank);

}  // namespace bitgauge::passes::fusion
