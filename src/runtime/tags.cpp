#include "runtime/tags.h"

#include <charconv>

#include "core/fail.h"

namespace bitgauge::runtime {
namespace {

constexpr char tag_mark = '#';

}  // namespace

void add_tags(ir::Model& model, const std::function<std::size_t(const ir::Node&)>& tag_of) {
  std::int64_t serial = 0;
  for (ir::Node* node : model.nodes()) {
    const std::size_t tag = tag_of(*node);
    const auto fresh = [&] { return model.unique_name(fmt::format("{}{}.{}", tag_mark, tag, serial++)); };
    node->name = fresh();
    for (ir::Value* output : node->outputs) {
      if (output != nullptr) model.rename(*output, fresh());
    }
  }
  for (ir::Value* value : model.values()) {
    if (value->producer == nullptr)
      model.rename(*value, model.unique_name(fmt::format("tensor{}", serial++)));
  }
}

std::optional<std::size_t> tag_in(std::string_view name) {
  const std::size_t mark = name.find(tag_mark);
  std::size_t tag = 0;
  if (mark == std::string_view::npos ||
      std::from_chars(name.begin() + mark + 1, name.end(), tag).ec != std::errc())
    return std::nullopt;
  return tag;
}

}  // namespace bitgauge::runtime
