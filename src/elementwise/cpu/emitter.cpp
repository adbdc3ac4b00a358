#include "elementwise/cpu/emitter.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <utility>

namespace bitgauge::elementwise {

std::string_view name_of(Element element) {
  constexpr auto names =
      std::to_array<std::string_view>({"i1", "i16", "i32", "i64", "half", "float", "double"});
  return names.at(static_cast<std::size_t>(element));
}

std::string Vector::typed() const { return emitter->type(element) + " " + name; }

Vector Vector::like(double value) const { return emitter->constant(element, value); }

Vector Vector::like_bits(std::uint64_t value) const {
  const std::int64_t as_signed =
      element == Element::i64 ? static_cast<std::int64_t>(value) : static_cast<std::int32_t>(value);
  return {emitter, element, fmt::format("splat ({} {})", name_of(element), as_signed)};
}

std::string Emitter::type(Element element) const {
  return fmt::format("<{} x {}>", lanes_, name_of(element));
}

void Emitter::line(std::string_view instruction) { text_.append("  ").append(instruction).append("\n"); }

void Emitter::start_block(std::string label) {
  text_.append(label).append(":\n");
  block_ = std::move(label);
}

std::string Emitter::assign(std::string_view expression) {
  std::string name = fmt::format("%v{}", count_++);
  line(fmt::format("{} = {}", name, expression));
  return name;
}

Vector Emitter::constant(Element element, double value) {
  if (element < Element::f16) return Vector{this, element}.like_bits(static_cast<std::int64_t>(value));
  // LLVM spells a float as the bits of the double that equals it.
  const double rounded = element == Element::f64 ? value : static_cast<float>(value);
  return {this, element,
          fmt::format("splat ({} 0x{:016X})", name_of(element), std::bit_cast<std::uint64_t>(rounded))};
}

Vector Emitter::call(std::string_view function, std::initializer_list<Vector> operands) {
  std::string list;
  for (const Vector& operand : operands) list.append(list.empty() ? "" : ", ").append(operand.typed());
  const Element element = operands.begin()->element;
  return vector(element, fmt::format("call {} @{}({})", type(element), function, list));
}

Vector Emitter::intrinsic(std::string_view name, std::initializer_list<Vector> operands) {
  const Element element = operands.begin()->element;
  const std::string function = fmt::format("llvm.{}.v{}f{}", name, lanes_, element == Element::f64 ? 64 : 32);
  std::string types = type(element);
  for (std::size_t k = 1; k < operands.size(); ++k) types.append(", ").append(type(element));
  declarations_.insert(fmt::format("declare {} @{}({})", type(element), function, types));
  return call(function, operands);
}

Vector Emitter::patch(const Vector& fast, const Vector& hard, const std::function<Vector()>& slow) {
  const std::string before = block_;
  const std::string rare = fmt::format("rare{}", count_);
  const std::string after = fmt::format("after{}", count_);
  const std::string bits = assign(fmt::format("bitcast {} to i{}", hard.typed(), lanes_));
  const std::string any = assign(fmt::format("icmp ne i{} {}, 0", lanes_, bits));
  line(fmt::format("br i1 {}, label %{}, label %{}, !prof !{{!\"branch_weights\", i32 1, i32 10000}}", any,
                   rare, after));
  start_block(rare);
  const Vector patched = select(hard, slow(), fast);
  line(fmt::format("br label %{}", after));
  start_block(after);
  return vector(fast.element, fmt::format("phi {} [{}, %{}], [{}, %{}]", type(fast.element), fast.name,
                                          before, patched.name, rare));
}

Vector binary(std::string_view instruction, const Vector& a, const Vector& b) {
  return a.emitter->vector(a.element, fmt::format("{} {}, {}", instruction, a.typed(), b.name));
}

Vector operator-(const Vector& a) { return a.emitter->vector(a.element, "fneg " + a.typed()); }
Vector operator+(const Vector& a, const Vector& b) { return binary(a.is_float() ? "fadd" : "add", a, b); }
Vector operator-(const Vector& a, const Vector& b) { return binary(a.is_float() ? "fsub" : "sub", a, b); }
Vector operator*(const Vector& a, const Vector& b) { return binary("fmul", a, b); }
Vector operator/(const Vector& a, const Vector& b) { return binary("fdiv", a, b); }
Vector operator&(const Vector& a, const Vector& b) { return binary("and", a, b); }
Vector operator|(const Vector& a, const Vector& b) { return binary("or", a, b); }
Vector operator^(const Vector& a, const Vector& b) { return binary("xor", a, b); }
Vector operator!(const Vector& mask) { return mask ^ mask.like(1); }
Vector operator<<(const Vector& a, int bits) { return binary("shl", a, a.like(bits)); }
Vector operator>>(const Vector& a, int bits) { return binary("lshr", a, a.like(bits)); }

Vector compare(std::string_view predicate, const Vector& a, const Vector& b) {
  return a.emitter->vector(
      Element::i1, fmt::format("{} {} {}, {}", a.is_float() ? "fcmp" : "icmp", predicate, a.typed(), b.name));
}

Vector select(const Vector& mask, const Vector& a, const Vector& b) {
  return a.emitter->vector(a.element, fmt::format("select {}, {}, {}", mask.typed(), a.typed(), b.typed()));
}

Vector cast(std::string_view instruction, const Vector& a, Element to) {
  return a.emitter->vector(to, fmt::format("{} {} to {}", instruction, a.typed(), a.emitter->type(to)));
}

Vector convert(const Vector& a, Element to) {
  return a.element == to ? a : cast(a.element < to ? "fpext" : "fptrunc", a, to);
}

}  // namespace bitgauge::elementwise
