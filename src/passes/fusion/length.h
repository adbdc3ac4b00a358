#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace bitgauge::passes::fusion {

/// An integer that is known in terms of the lengths of open axes, such as `batch * (past + tokens)`. Each
/// such length is a numbered symbol, and is never negative. Arithmetic wraps, as that of int64 tensors does.
class Length {
 public:
  /// The factor of each product of symbols. None is 0.
  using Terms = std::map<std::vector<int>, std::int64_t>;

  Length(std::int64_t number = 0);
  static Length symbol(int index);

  const Terms& terms() const { return terms_; }
  /// Nothing if it has a symbol.
  std::optional<std::int64_t> number() const;
  /// Whether that is certain, whatever the symbols stand for.
  bool is_at_least(const Length& other) const;
  /// Whether it is short enough to compute with. Each product could otherwise square its size.
  bool is_short() const;
  /// Nothing unless `divisor` is one term, and leaves no remainder.
  std::optional<Length> divided_by(const Length& divisor) const;

  friend Length operator+(Length left, const Length& right);
  friend Length operator-(const Length& left, const Length& right);
  friend Length operator*(const Length& left, const Length& right);
  bool operator==(const Length&) const = default;

 private:
  void add(const std::vector<int>& symbols, std::uint64_t factor);

  Terms terms_;
};

using Lengths = std::vector<Length>;

}  // namespace bitgauge::passes::fusion
