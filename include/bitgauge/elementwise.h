// Scalar functions, compiled into fused kernels over tensors.
//
//   Builder builder("swish", {"x"});
//   const Value x = builder.argument(0);
//   const Function swish = builder.finish({x / (1.0 + builder.apply(Op::exp, {-x}))});
//   swish.run({input}, {output});
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bitgauge/executor.h"
#include "bitgauge/tensor.h"

namespace bitgauge::elementwise {

/// The operations, with Python's meaning. A condition counts as 0 or 1, and a number is true unless it is 0.
/// Where Python would raise an exception, the result is the IEEE one: NaN or an infinity.
enum class Op : std::uint8_t {
  // One operand.
  negate,
  abs,
  floor,
  ceil,
  round,   ///< Half to even.
  sign,    ///< -1, 0 or 1. It is 0 for NaN, as in PyTorch.
  detach,  ///< The operand, but no gradient passes.
  sqrt,
  rsqrt,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log1p,
  sin,
  cos,
  tan,
  atan,
  sinh,
  cosh,
  tanh,
  sigmoid,
  erf,
  erfc,
  logical_not,
  // Two.
  add,
  subtract,
  multiply,
  divide,
  power,
  atan2,
  fmod,    ///< The remainder with the sign of the dividend.
  modulo,  ///< The remainder with the sign of the divisor.
  floor_divide,
  min,  ///< The first operand, unless the second is less.
  max,  ///< The first operand, unless the second is greater.
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  logical_and,
  logical_or,
  // Three.
  select,  ///< Condition, then, else. The operand not chosen affects neither the value nor the gradient.
};

/// A tensor, or a number that stands for a tensor full of it.
using Argument = std::variant<TensorView, double>;

/// The shape to which some arguments broadcast, and the type to which they promote.
struct ResultType {
  Dims shape;
  DType dtype = DType::float64;
};

/// One argument or result of a kernel.
struct Operand {
  enum class Kind : std::uint8_t {
    tensor,  ///< An element for each position.
    number,  ///< An argument that is the same at every position.
    sum,     ///< A result that is added into float64 totals. Only CUDA kernels have these.
  };
  Kind kind = Kind::tensor;
  DType dtype = DType::float32;  ///< Of a tensor's elements.
};

/// What a kernel is compiled for.
struct Signature {
  DType arithmetic = DType::float32;  ///< float32 or float64.
  std::vector<Operand> operands;      ///< The arguments, then the results.
};

struct Program;

/// A finished function. Copies share their kernels, and every member may be called from any thread.
class Function {
 public:
  /// Arguments and results together.
  static constexpr int max_operands = 63;

  /// Reads what `ir` wrote. Throws ValueError, with the line, on anything else.
  static Function parse(std::string_view ir);

  int argument_count() const;
  int result_count() const;
  /// The simplified program as text. Later versions of bitgauge will read it.
  std::string ir() const;

  /// The vector-Jacobian product. It takes this function's arguments, then a gradient for each of `results`,
  /// and returns a gradient for each of `arguments`.
  Function gradient(const std::vector<int>& arguments, const std::vector<int>& results) const;

  /// Checks `arguments`. As in PyTorch, a tensor without axes sets the type only if no tensor has any.
  ResultType result_type(const std::vector<Argument>& arguments) const;

  /// Computes the results where the tensors are, compiling a kernel if these types and layouts are new.
  /// On a GPU that needs a CudaExecutor, and an argument without axes may stay on the CPU. The arithmetic is
  /// float64 if `result_type` is, else float32. A result with a smaller shape than `result_type` receives the
  /// sum over the axes along which it would be broadcast. A result of the full shape may be the very memory
  /// of an argument with the same type and strides; no other overlap is allowed.
  void run(const std::vector<Argument>& arguments, const std::vector<MutableTensorView>& results,
           const Executor& executor = serial_executor()) const;

  /// The text of a kernel: LLVM IR for this CPU, or CUDA C++.
  std::string source(Device::Kind device, const Signature& signature) const;
  /// The CUDA kernels, compiled by NVRTC for an architecture such as "sm_90". This needs no GPU.
  std::string cubin(const Signature& signature, std::string_view architecture) const;

 private:
  friend class Builder;
  friend struct Internals;
  struct State;
  explicit Function(Program program);

  std::shared_ptr<State> state_;
};

class Builder;

/// A scalar inside a function under construction. It is valid while its Builder lives.
class Value {
 public:
  Builder& builder() const { return *builder_; }
  /// Its value, if that does not depend on the arguments.
  std::optional<double> constant() const;

 private:
  friend class Builder;
  friend struct Internals;
  Value(Builder* builder, int index) : builder_(builder), index_(index) {}

  Builder* builder_;
  int index_;
};

/// Builds a function. It folds constants, in float64, and merges equal expressions as it goes, but never
/// reorders arithmetic.
class Builder {
 public:
  static constexpr int max_operations = 20'000;

  /// The names appear in errors and in `Function::ir`; they hold no spaces or control characters.
  Builder(std::string name, std::vector<std::string> arguments);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Value argument(int index);
  Value constant(double value);
  Value apply(Op op, const std::vector<Value>& operands);
  /// Inlines `function`.
  std::vector<Value> call(const Function& function, const std::vector<Value>& arguments);
  Function finish(const std::vector<Value>& results);

 private:
  friend class Value;
  friend struct Internals;
  int index_of(Value value) const;

  std::unique_ptr<class Graph> graph_;
};

inline Value operator-(Value a) { return a.builder().apply(Op::negate, {a}); }
inline Value operator+(Value a, Value b) { return a.builder().apply(Op::add, {a, b}); }
inline Value operator-(Value a, Value b) { return a.builder().apply(Op::subtract, {a, b}); }
inline Value operator*(Value a, Value b) { return a.builder().apply(Op::multiply, {a, b}); }
inline Value operator/(Value a, Value b) { return a.builder().apply(Op::divide, {a, b}); }
inline Value operator+(Value a, double b) { return a + a.builder().constant(b); }
inline Value operator-(Value a, double b) { return a - a.builder().constant(b); }
inline Value operator*(Value a, double b) { return a * a.builder().constant(b); }
inline Value operator/(Value a, double b) { return a / a.builder().constant(b); }
inline Value operator+(double a, Value b) { return b.builder().constant(a) + b; }
inline Value operator-(double a, Value b) { return b.builder().constant(a) - b; }
inline Value operator*(double a, Value b) { return b.builder().constant(a) * b; }
inline Value operator/(double a, Value b) { return b.builder().constant(a) / b; }

/// Whether this build has LLVM, without which `Function::run` throws on the CPU.
bool cpu_compiler_available();
/// Whether NVRTC can be loaded, without which `Function::cubin` throws, and so does `run` on a GPU.
bool cuda_compiler_available();

}  // namespace bitgauge::elementwise
