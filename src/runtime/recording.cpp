#include "runtime/recording.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/fail.h"
#include "data/file.h"
#include "data/size_limits.h"

namespace bitgauge::runtime {
namespace {

using Json = nlohmann::json;
using Microseconds = std::chrono::duration<double, std::micro>;

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

/// Older releases copy node names into their JSON as they are, so one quote or backslash would spoil it.
std::string escape_names(std::string_view text) {
  constexpr std::string_view before = R"("name" :")";
  constexpr std::string_view after = R"(","args" : {)";
  std::string escaped;
  while (true) {
    const std::size_t start = text.find(before);
    const std::size_t end = text.find(after, start);
    if (end == std::string_view::npos) return escaped += text;
    const std::size_t name = start + before.size();
    escaped += text.substr(0, name - 1);
    escaped += dump(text.substr(name, end - name));
    text.remove_prefix(end + 1);
  }
}

Arithmetic arithmetic_of(std::string_view op_type, const Json& arguments) {
  if (op_type == "QuantizeLinear" || op_type == "DequantizeLinear" || op_type == "DynamicQuantizeLinear")
    return Arithmetic::conversion;
  // These take floats and round them inside, and the record leaves out their packed 8-bit weights.
  if (op_type.starts_with("DynamicQuantize")) return Arithmetic::int8;
  if (op_type == "Shape" || op_type == "Size") return Arithmetic::indices;
  // Ours can have int8 weights and compute in float, so their first input tells.
  if (op_type == "Product" || op_type == "Depthwise")
    return arguments.at("input_type_shape").at(0).contains("uint8") ? Arithmetic::int8 : Arithmetic::floating;
  if (op_type == "Attention" || op_type == "Normalisation") return Arithmetic::floating;
  std::set<std::string> types;
  for (const char* side : {"input_type_shape", "output_type_shape"}) {
    for (const Json& tensor : arguments.value(side, Json::array())) {
      for (const auto& entry : tensor.items()) types.insert(entry.key());
    }
  }
  if (types.contains("uint8") || types.contains("int8"))
    return op_type == "Cast" ? Arithmetic::conversion : Arithmetic::int8;
  for (const char* type : {"float", "double", "float16", "bfloat16"}) {
    if (types.contains(type)) return Arithmetic::floating;
  }
  return Arithmetic::indices;
}

/// An event is recorded as it ends, so those inside a node come just before it.
void subtract_inner_time(std::vector<NodeEvent>& nodes) {
  std::vector<const NodeEvent*> outermost;
  for (NodeEvent& node : nodes) {
    node.own_time = node.duration;
    for (; !outermost.empty() && outermost.back()->start >= node.start; outermost.pop_back())
      node.own_time -= std::min(node.own_time, outermost.back()->duration);
    outermost.push_back(&node);
  }
}

}  // namespace

std::vector<RecordedRun> read_recording(const std::filesystem::path& path, bool names_are_escaped) try {
  constexpr std::string_view node_suffix = "_kernel_time";
  std::vector<RecordedRun> runs;
  std::vector<NodeEvent> nodes;
  std::string text = data::read_file(path, data::limits::gibibyte, "a record of nodes");
  if (!names_are_escaped) text = escape_names(text);
  for (const Json& event : Json::parse(std::exchange(text, {}))) {
    const std::string name = event.at("name");
    const Microseconds start(event.at("ts").get<double>());
    const Microseconds duration(event.at("dur").get<double>());
    if (event.at("cat") == "Node" && name.ends_with(node_suffix)) {
      const std::string op_type = event.at("args").at("op_name");
      nodes.push_back({name.substr(0, name.size() - node_suffix.size()), op_type,
                       arithmetic_of(op_type, event.at("args")), start, duration});
    } else if (name == "model_run") {
      subtract_inner_time(nodes);
      runs.push_back({start, duration, std::exchange(nodes, {})});
    }
  }
  return runs;
} catch (const Json::exception& error) {
  fail("cannot read ONNX Runtime's record of the nodes: {}", printable(error.what()));
}

std::string to_trace(std::span<const Track> tracks) {
  std::string events;
  for (const Track& track : tracks) {
    const auto add = [&](Json event) {
      event["pid"] = track.model + 1;
      // Viewers expect no two processes to share a thread's number.
      event["tid"] = &track - tracks.data() + 100;
      events += (events.empty() ? "\n" : ",\n") + dump(event);
    };
    const auto add_label = [&](const char* kind, const std::string& label) {
      add({{"ph", "M"}, {"name", kind}, {"args", {{"name", label}}}});
    };
    const auto add_slice = [&](const std::string& name, const std::string& category, const auto& timed) {
      const auto whole = [](Microseconds time) { return std::llround(time.count()); };
      add({{"ph", "X"},
           {"name", name},
           {"cat", category},
           {"ts", whole(timed.start)},
           {"dur", whole(timed.duration)}});
    };
    add_label("process_name", track.model_name);
    add_label("thread_name", fmt::format("batch {}", track.batch));
    for (const RecordedRun& run : track.runs) {
      add_slice("run", "run", run);
      for (const NodeEvent& node : run.nodes) add_slice(node.name, node.op_type, node);
    }
  }
  return R"({"displayTimeUnit": "ms", "traceEvents": [)" + events + "\n]}\n";
}

}  // namespace bitgauge::runtime
