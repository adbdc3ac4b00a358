// From a program to an LLVM module with one vector loop.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "elementwise/cpu/kernel.h"
#include "elementwise/cpu/maths.h"

namespace bitgauge::elementwise {
namespace {

/// With more maths functions than this, each is written once and called, or compiling would take seconds.
constexpr int max_inlined = 12;

Element element_of(DType dtype) {
  if (dtype == DType::bfloat16) return Element::i16;
  return dtype == DType::float16 ? Element::f16 : dtype == DType::float32 ? Element::f32 : Element::f64;
}

/// From an element in memory to the arithmetic type. An i16 is a bfloat16.
Vector widen(const Vector& stored, Element arithmetic) {
  if (stored.element != Element::i16) return convert(stored, arithmetic);
  return convert(cast("bitcast", cast("zext", stored, Element::i32) << 16, Element::f32), arithmetic);
}

Vector narrow(const Vector& value, Element stored) {
  if (stored == Element::f64) return convert(value, stored);
  const Vector single = convert(value, Element::f32);
  if (stored != Element::i16) return convert(single, stored);
  const Vector bits = cast("bitcast", single, Element::i32);
  const Vector odd = (bits >> 16) & bits.like(1);
  const Vector rounded = (bits + odd + 0x7FFF) >> 16;
  return cast("trunc", select(compare("uno", single, single), bits.like(0x7FC0), rounded), Element::i16);
}

Vector expand_maths(Op op, const Vector& a, const Vector& b) {
  // clang-format off
  switch (op) {
    case Op::exp: return maths::exp(a);
    case Op::expm1: return maths::expm1(a);
    case Op::log: return maths::log(a);
    case Op::log1p: return maths::log1p(a);
    case Op::sin: return maths::sin(a);
    case Op::cos: return maths::cos(a);
    case Op::tanh: return maths::tanh(a);
    case Op::erf: return maths::erf(a);
    case Op::erfc: return maths::erfc(a);
    case Op::exp2: return maths::exp2(a);
    case Op::log2: return maths::log2(a);
    case Op::tan: return maths::tan(a);
    case Op::sinh: return maths::sinh(a);
    case Op::cosh: return maths::cosh(a);
    case Op::sigmoid: return maths::sigmoid(a);
    case Op::atan2: return maths::atan2(a, b);
    case Op::power: return maths::pow(a, b);
    case Op::fmod: return maths::fmod(a, b);
    default: fail("elementwise: {} has no code for the CPU", name_of(op));
  }
  // clang-format on
}

class ModuleWriter {
 public:
  ModuleWriter(const Program& program, const Signature& signature, int lanes)
      : program_(program),
        signature_(signature),
        arithmetic_(element_of(signature.arithmetic)),
        out_(lanes, declarations_),
        values_(program.nodes.size()),
        inline_maths_(std::ranges::count_if(
                          program.nodes, [&](const Node& node) { return is_maths(node); }) <= max_inlined) {}

  std::string write() {
    out_.start_block("entry");
    for (std::size_t k = 0; k < signature_.operands.size(); ++k) {
      const std::string slot = out_.assign(fmt::format("getelementptr ptr, ptr %operands, i64 {}", k));
      out_.line(fmt::format("%operand{} = load ptr, ptr {}", k, slot));
    }
    // What depends only on numbers is computed once, before the loop.
    write_nodes(false);
    out_.line("br label %loop");
    out_.start_block("loop");
    out_.line("%index = phi i64 [0, %entered], [%next, %repeat]");
    write_nodes(true);
    for (int k = 0; k < program_.result_count(); ++k)
      store(program_.argument_count() + k, values_[program_.results[k]]);
    out_.line("br label %repeat");
    out_.start_block("repeat");
    out_.line(fmt::format("%next = add nuw nsw i64 %index, {}", out_.lanes()));
    out_.line("%more = icmp ult i64 %next, %count");
    out_.line("br i1 %more, label %loop, label %exit");
    out_.start_block("exit");
    out_.line("ret void");

    std::string text =
        fmt::format("define void @kernel(ptr %operands, i64 %count) #0 {{\n{}}}\n\n", out_.text());
    for (const auto& [op, definition] : helpers_) text.append(definition).append("\n");
    for (const std::string& declaration : declarations_) text.append(declaration).append("\n");
    return text + "attributes #0 = { nounwind \"min-legal-vector-width\"=\"512\" }\n";
  }

 private:
  bool is_whole_power(const Node& node) const {
    const Node& exponent = program_.nodes[node.slots[1]];
    return node.is(Op::power) && exponent.kind == Node::Kind::constant &&
           maths::is_whole_power(arithmetic_, exponent.value);
  }

  bool is_maths(const Node& node) const {
    if (node.kind != Node::Kind::operation || is_whole_power(node)) return false;
    return is_transcendental(node.op) || node.op == Op::power || node.op == Op::fmod;
  }

  /// Writes each node that is still missing and whose operands are there.
  void write_nodes(bool in_loop) {
    const auto written = [&](Id id) { return values_[id].emitter != nullptr; };
    for (Id id = 0; id < std::ssize(values_); ++id) {
      const Node& node = program_.nodes[id];
      if (written(id) || !std::ranges::all_of(node.operands(), written)) continue;
      if (node.kind == Node::Kind::constant) {
        values_[id] = out_.constant(arithmetic_, node.value);
      } else if (node.kind == Node::Kind::operation) {
        values_[id] = operation(node);
      } else if (signature_.operands[id].kind == Operand::Kind::number) {
        values_[id] = load_number(id);
      } else if (in_loop) {
        values_[id] = load(id);
      }
    }
    if (in_loop) return;
    out_.line("br label %entered");
    out_.start_block("entered");
  }

  std::string address(int operand, Element element) {
    return out_.assign(
        fmt::format("getelementptr {}, ptr %operand{}, i64 %index", name_of(element), operand));
  }

  Vector load(int operand) {
    const Element element = element_of(signature_.operands[operand].dtype);
    const std::string from = address(operand, element);
    return widen(out_.vector(element, fmt::format("load {}, ptr {}, align 1", out_.type(element), from)),
                 arithmetic_);
  }

  Vector load_number(int operand) {
    const std::string_view scalar = name_of(arithmetic_);
    const std::string type = out_.type(arithmetic_);
    const std::string value = out_.assign(fmt::format("load {}, ptr %operand{}", scalar, operand));
    const std::string first =
        out_.assign(fmt::format("insertelement {} poison, {} {}, i64 0", type, scalar, value));
    return out_.vector(arithmetic_, fmt::format("shufflevector {0} {1}, {0} poison, {2} zeroinitializer",
                                                type, first, out_.type(Element::i32)));
  }

  void store(int operand, const Vector& value) {
    const Vector stored = narrow(value, element_of(signature_.operands[operand].dtype));
    const std::string to = address(operand, stored.element);
    out_.line(fmt::format("store {}, ptr {}, align 1", stored.typed(), to));
  }

  Vector operation(const Node& node) {
    const Vector& a = values_[node.slots[0]];
    const Vector& b = arity(node.op) > 1 ? values_[node.slots[1]] : a;
    if (is_whole_power(node))
      return maths::whole_power(a, static_cast<int>(program_.nodes[node.slots[1]].value));
    // clang-format off
    switch (node.op) {
      case Op::negate: return -a;
      case Op::detach: return a;
      case Op::abs: return out_.intrinsic("fabs", {a});
      case Op::floor: return out_.intrinsic("floor", {a});
      case Op::ceil: return out_.intrinsic("ceil", {a});
      case Op::round: return out_.intrinsic("rint", {a});
      case Op::sqrt: return out_.intrinsic("sqrt", {a});
      case Op::add: return a + b;
      case Op::subtract: return a - b;
      case Op::multiply: return a * b;
      case Op::divide: return a / b;
      case Op::less: return compare("olt", a, b);
      case Op::less_equal: return compare("ole", a, b);
      case Op::equal: return compare("oeq", a, b);
      case Op::not_equal: return compare("une", a, b);
      case Op::logical_not: return wide_mask(a) ^ wide_mask(a).like(-1);
      case Op::logical_and: return wide_mask(a) & wide_mask(b);
      case Op::logical_or: return wide_mask(a) | wide_mask(b);
      case Op::select: return select(a.element == Element::i1 ? a : compare("slt", a, 0), b, values_[node.slots[2]]);
      default: return inline_maths_ ? expand_maths(node.op, a, b) : call_maths(node.op, a, b);
    }
    // clang-format on
  }

  /// Logic is done on masks as wide as the numbers. Given single bits, LLVM packs them into bytes and back.
  Vector wide_mask(const Vector& mask) const {
    if (mask.element != Element::i1) return mask;
    return cast("sext", mask, arithmetic_ == Element::f64 ? Element::i64 : Element::i32);
  }

  Vector call_maths(Op op, const Vector& a, const Vector& b) {
    const std::string name = fmt::format("vector.{}", name_of(op));
    if (!helpers_.contains(op)) {
      Emitter helper(out_.lanes(), declarations_);
      helper.start_block("entry");
      helper.line("ret " +
                  expand_maths(op, {&helper, arithmetic_, "%a"}, {&helper, arithmetic_, "%b"}).typed());
      helpers_[op] = fmt::format("define internal {0} @{1}({0} %a, {0} %b) #0 {{\n{2}}}\n",
                                 out_.type(arithmetic_), name, helper.text());
    }
    return out_.call(name, {a, b});
  }

  const Program& program_;
  const Signature& signature_;
  Element arithmetic_;
  std::set<std::string> declarations_;
  Emitter out_;
  std::vector<Vector> values_;
  bool inline_maths_;
  std::map<Op, std::string> helpers_;
};

}  // namespace

std::string llvm_source(const Program& program, const Signature& signature, int lanes) {
  return ModuleWriter(program, signature, lanes).write();
}

}  // namespace bitgauge::elementwise
