#include "ir/onnx/nesting.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "core/fail.h"

namespace bitgauge::ir::wire {
namespace {

namespace io = google::protobuf::io;

/// ONNX Runtime's time to load a model nearly doubles with each level, and is seconds at this one.
constexpr int most_nested_graphs = 16;
constexpr int most_nested_calls = 100;
constexpr std::int64_t most_inlined_nodes = 1'000'000;

[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view cause) {
  fail("{} cannot be used: {}", quote(path.string()), cause);
}

std::string too_deep() {
  return fmt::format("its graphs, as in If and Loop, nest more deeply than the limit of {}",
                     most_nested_graphs);
}

/// How many graphs lie within each other in the message that `stream` is at, counted up to `most`.
int graph_depth(io::CodedInputStream& stream, const google::protobuf::Descriptor& type, int most) {
  const int own = &type == onnx::GraphProto::descriptor() ? 1 : 0;
  int below = 0;
  while (own + below < most) {
    const std::uint32_t tag = stream.ReadTag();
    const auto* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    const auto* inner = field != nullptr ? field->message_type() : nullptr;
    if (inner == nullptr || inner == onnx::TypeProto::descriptor()) {  // Types nest too, but hold no graphs.
      if (tag == 0 || !google::protobuf::internal::WireFormatLite::SkipField(&stream, tag)) break;
      continue;
    }
    const auto outer = stream.ReadLengthAndPushLimit();
    below = std::max(below, graph_depth(stream, *inner, most - own));
    stream.PopLimit(outer);
  }
  return own + below;
}

/// Measures a model as it will be once its local functions are inlined. Each function is visited once.
class Survey {
 public:
  struct Extent {
    std::int64_t inlined_nodes = 0;
    int calls = 0;
    int graphs = 0;
  };

  explicit Survey(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions()) {
      if (!functions_.try_emplace(key_of(function, function.name()), Function{&function}).second)
        fail("it has two functions called {}", quote(function.name()));
    }
  }

  /// `level` is the number of calls around `nodes`.
  Extent extent_of(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, int level) {
    Extent total{.inlined_nodes = level > 0 ? nodes.size() : 0};
    const auto add = [&](const Extent& part, int graphs_around) {
      total = {total.inlined_nodes + part.inlined_nodes, std::max(total.calls, part.calls),
               std::max(total.graphs, part.graphs + graphs_around)};
      if (total.graphs > most_nested_graphs) throw Error(too_deep());
      if (total.inlined_nodes > most_inlined_nodes)
        fail("its functions expand to more nodes than the limit of {}", most_inlined_nodes);
    };
    for (const onnx::NodeProto& node : nodes) {
      add(extent_of_call(node, level), 0);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) add(extent_of(attribute.g().node(), level), 1);
        for (const onnx::GraphProto& graph : attribute.graphs()) add(extent_of(graph.node(), level), 1);
      }
    }
    return total;
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Function {
    const onnx::FunctionProto* proto;
    bool entered = false;
    std::optional<Extent> extent;
  };

  static Key key_of(const auto& owner, std::string_view name) {
    const std::string_view domain = owner.domain();
    return {domain == "ai.onnx" ? "" : domain, name, owner.overload()};
  }

  Extent extent_of_call(const onnx::NodeProto& node, int level) {
    const auto found = functions_.find(key_of(node, node.op_type()));
    if (found == functions_.end()) return {};
    Function& function = found->second;
    if (node.output_size() < function.proto->output_size()) {
      fail("a call leaves out outputs of function {}, which crashes ONNX Runtime; give them the empty name",
           quote(node.op_type()));
    }
    if (level + function.extent.value_or(Extent{.calls = 1}).calls > most_nested_calls)
      fail("its functions call each other more deeply than the limit of {}", most_nested_calls);
    if (function.extent) return *function.extent;
    if (std::exchange(function.entered, true)) fail("function {} calls itself", quote(node.op_type()));
    const Extent body = extent_of(function.proto->node(), level + 1);
    return function.extent.emplace(body.inlined_nodes, body.calls + 1, body.graphs);
  }

  std::map<Key, Function> functions_;
};

}  // namespace

void check_nesting(const onnx::ModelProto& model, const std::filesystem::path& path) {
  try {
    Survey(model).extent_of(model.graph().node(), 0);
  } catch (const Error& error) {
    refuse(path, error.what());
  }
}

void check_nesting_of_unparsed(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  io::IstreamInputStream bytes(&file);
  io::CodedInputStream stream(&bytes);
  constexpr int most = 1 + most_nested_graphs;  // With the main graph.
  if (graph_depth(stream, *onnx::ModelProto::descriptor(), most + 1) > most) refuse(path, too_deep());
}

}  // namespace bitgauge::ir::wire
