// Writes LLVM IR as text, through values that behave like vectors.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

namespace bitgauge::elementwise {

/// The element type of a vector.
enum class Element : std::uint8_t { i1, i16, i32, i64, f16, f32, f64 };

std::string_view name_of(Element element);

class Emitter;

/// A vector in the function being written. Operating on it writes an instruction. Integers wrap, and compare
/// as signed numbers; `>>` shifts zeros in.
struct Vector {
  Emitter* emitter = nullptr;
  Element element = Element::f32;
  std::string name;

  bool is_float() const { return element >= Element::f16; }
  /// "<8 x float> %v3".
  std::string typed() const;
  /// A constant of the same type.
  Vector like(double value) const;
  Vector like_bits(std::uint64_t value) const;
};

/// The body of one function.
class Emitter {
 public:
  /// The intrinsics that the function calls are added to `declarations`.
  Emitter(int lanes, std::set<std::string>& declarations) : lanes_(lanes), declarations_(declarations) {}

  int lanes() const { return lanes_; }
  const std::string& text() const { return text_; }
  std::string type(Element element) const;

  void line(std::string_view instruction);
  void start_block(std::string label);
  /// Writes `%name = expression` and returns the name.
  std::string assign(std::string_view expression);
  Vector vector(Element element, std::string_view expression) { return {this, element, assign(expression)}; }
  Vector constant(Element element, double value);
  Vector call(std::string_view function, std::initializer_list<Vector> operands);
  /// Calls llvm.NAME.
  Vector intrinsic(std::string_view name, std::initializer_list<Vector> operands);

  /// `fast`, except in the lanes of `hard`, which take `slow()`. That is computed only if there are any.
  Vector patch(const Vector& fast, const Vector& hard, const std::function<Vector()>& slow);

 private:
  int lanes_;
  std::set<std::string>& declarations_;
  std::string text_;
  std::string block_;
  int count_ = 0;
};

Vector operator-(const Vector& a);
Vector operator+(const Vector& a, const Vector& b);
Vector operator-(const Vector& a, const Vector& b);
Vector operator*(const Vector& a, const Vector& b);
Vector operator/(const Vector& a, const Vector& b);
Vector operator&(const Vector& a, const Vector& b);
Vector operator|(const Vector& a, const Vector& b);
Vector operator^(const Vector& a, const Vector& b);
Vector operator!(const Vector& mask);
Vector operator<<(const Vector& a, int bits);
Vector operator>>(const Vector& a, int bits);
inline Vector operator+(const Vector& a, double b) { return a + a.like(b); }
inline Vector operator-(const Vector& a, double b) { return a - a.like(b); }
inline Vector operator*(const Vector& a, double b) { return a * a.like(b); }

/// An instruction with two operands of one type, such as "ashr" or "frem".
Vector binary(std::string_view instruction, const Vector& a, const Vector& b);
/// `predicate` is LLVM's, such as "olt" for floats or "slt" for integers.
Vector compare(std::string_view predicate, const Vector& a, const Vector& b);
inline Vector compare(std::string_view predicate, const Vector& a, double b) {
  return compare(predicate, a, a.like(b));
}
Vector select(const Vector& mask, const Vector& a, const Vector& b);
/// `instruction` is LLVM's, such as "bitcast" or "fpext".
Vector cast(std::string_view instruction, const Vector& a, Element to);
/// Between float types.
Vector convert(const Vector& a, Element to);

}  // namespace bitgauge::elementwise
