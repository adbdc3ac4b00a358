// The IR as text. Pickles and exported graphs store it, so what is written here must stay readable.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "core/fail.h"
#include "elementwise/graph.h"

namespace bitgauge::elementwise {
namespace {

constexpr std::string_view header = "elementwise 1";

// In the order of Op.
constexpr auto op_names = std::to_array<std::string_view>(
    {"negate",        "abs",    "floor",        "ceil",     "round",    "sign",   "detach",     "sqrt",
     "rsqrt",         "exp",    "exp2",         "expm1",    "log",      "log2",   "log1p",      "sin",
     "cos",           "tan",    "atan",         "sinh",     "cosh",     "tanh",   "sigmoid",    "erf",
     "erfc",          "not",    "add",          "subtract", "multiply", "divide", "power",      "atan2",
     "fmod",          "modulo", "floor_divide", "min",      "max",      "less",   "less_equal", "greater",
     "greater_equal", "equal",  "not_equal",    "and",      "or",       "select"});
static_assert(op_names.size() == static_cast<std::size_t>(Op::select) + 1);

/// Hands out the words of one line after another.
class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.find_first_not_of(" \r\n") == std::string_view::npos; }
  bool at_line_end() const { return line_.empty(); }

  void next_line() {
    expect(at_line_end(), "the end of the line");
    line_ = cut(rest_, '\n');
    if (line_.ends_with('\r')) line_.remove_suffix(1);
    ++line_number_;
  }
  std::string_view word() { return cut(line_, ' '); }

  template <class Number>
  Number number(std::string_view text) const {
    Number value{};
    const auto [end, error] =
        std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
    expect(error == std::errc() && end == std::to_address(text.end()), "a number");
    return value;
  }

  Id reference(const std::vector<Id>& ids) {
    const std::string_view text = word();
    expect(text.starts_with('%'), "an operand");
    const auto index = number<std::size_t>(text.substr(1));
    expect(index < ids.size(), "an operand from an earlier line");
    return ids[index];
  }

  void expect(bool holds, std::string_view what) const {
    if (!holds) fail<ValueError>("elementwise IR, line {}: expected {}", line_number_, what);
  }

 private:
  static std::string_view cut(std::string_view& text, char separator) {
    const std::string_view first = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), first.size() + 1));
    return first;
  }

  std::string_view rest_;
  std::string_view line_;
  int line_number_ = 0;
};

Id read_node(Reader& reader, Graph& graph, const std::vector<Id>& ids) {
  const std::string_view name = reader.word();
  if (ids.size() < graph.program().arguments.size()) {
    reader.expect(name == "argument" && reader.word() == graph.program().arguments[ids.size()],
                  "the next argument");
    return static_cast<Id>(ids.size());
  }
  if (name == "constant") return graph.constant(reader.number<double>(reader.word()));
  const std::optional<Op> known = op_named(name);
  reader.expect(known.has_value(), "the name of an operation");
  const Op op = known.value_or(Op{});
  std::array<Id, 3> operands{};
  for (int k = 0; k < arity(op); ++k) operands[k] = reader.reference(ids);
  return graph.apply(op, operands[0], operands[1], operands[2]);
}

}  // namespace

std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::optional<Op> op_named(std::string_view name) {
  const auto found = std::ranges::find(op_names, name);
  return found == op_names.end() ? std::nullopt : std::optional(static_cast<Op>(found - op_names.begin()));
}

std::string to_text(const Program& program) {
  std::string text = fmt::format("{}\nfunction {}", header, program.name);
  const auto out = std::back_inserter(text);
  for (const std::string& argument : program.arguments) fmt::format_to(out, " {}", argument);
  for (std::size_t id = 0; id < program.nodes.size(); ++id) {
    const Node& node = program.nodes[id];
    if (node.kind == Node::Kind::argument) {
      fmt::format_to(out, "\n%{} = argument {}", id, program.arguments[id]);
    } else if (node.kind == Node::Kind::constant) {
      fmt::format_to(out, "\n%{} = constant {}", id, node.value);
    } else {
      fmt::format_to(out, "\n%{} = {} %{}", id, name_of(node.op), fmt::join(node.operands(), " %"));
    }
  }
  fmt::format_to(out, "\nreturn %{}\n", fmt::join(program.results, " %"));
  return text;
}

Program from_text(std::string_view text) {
  Reader reader(text);
  reader.next_line();
  reader.expect(reader.word() == "elementwise" && reader.word() == "1",
                fmt::format("\"{}\"; a higher number needs a newer bitgauge", header));
  reader.next_line();
  reader.expect(reader.word() == "function", "\"function\"");
  std::string name(reader.word());
  std::vector<std::string> arguments;
  while (!reader.at_line_end()) arguments.emplace_back(reader.word());
  Graph graph(std::move(name), std::move(arguments));

  std::vector<Id> ids;
  while (true) {
    reader.next_line();
    const std::string_view first = reader.word();
    if (first == "return") break;
    const std::string next = fmt::format("%{}", ids.size());
    reader.expect(first == next && reader.word() == "=", fmt::format("\"{} =\" or \"return\"", next));
    ids.push_back(read_node(reader, graph, ids));
  }
  std::vector<Id> results;
  while (!reader.at_line_end()) results.push_back(reader.reference(ids));
  reader.expect(reader.at_end(), "nothing after the return");
  return graph.finish(results);
}

}  // namespace bitgauge::elementwise
