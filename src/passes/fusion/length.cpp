#include "passes/fusion/length.h"

#include <algorithm>
#include <iterator>

namespace bitgauge::passes::fusion {
namespace {

constexpr std::size_t most_terms = 8;
constexpr std::size_t most_symbols_in_term = 6;

}  // namespace

Length::Length(std::int64_t number) { add({}, number); }

Length Length::symbol(int index) {
  Length length;
  length.add({index}, 1);
  return length;
}

void Length::add(const std::vector<int>& symbols, std::uint64_t factor) {
  std::int64_t& sum = terms_[symbols];
  sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + factor);
  if (sum == 0) terms_.erase(symbols);
}

std::optional<std::int64_t> Length::number() const {
  if (terms_.empty()) return 0;
  if (terms_.size() > 1 || !terms_.begin()->first.empty()) return std::nullopt;
  return terms_.begin()->second;
}

bool Length::is_at_least(const Length& other) const {
  return std::ranges::all_of((*this - other).terms_, [](const auto& term) { return term.second > 0; });
}

bool Length::is_short() const {
  return terms_.size() <= most_terms && std::ranges::all_of(terms_, [](const auto& term) {
           return term.first.size() <= most_symbols_in_term;
         });
}

std::optional<Length> Length::divided_by(const Length& divisor) const {
  if (divisor.terms_.size() != 1) return std::nullopt;
  const auto& [common, by] = *divisor.terms_.begin();
  Length quotient;
  for (const auto& [symbols, factor] : terms_) {
    if (by < 0 || factor % by != 0 || !std::ranges::includes(symbols, common)) return std::nullopt;
    std::vector<int> rest;
    std::ranges::set_difference(symbols, common, std::back_inserter(rest));
    quotient.add(rest, factor / by);
  }
  return quotient;
}

Length operator+(Length left, const Length& right) {
  for (const auto& [symbols, factor] : right.terms_) left.add(symbols, factor);
  return left;
}

Length operator-(const Length& left, const Length& right) { return left + right * -1; }

Length operator*(const Length& left, const Length& right) {
  Length product;
  for (const auto& [ours, our_factor] : left.terms_) {
    for (const auto& [theirs, their_factor] : right.terms_) {
      std::vector<int> symbols;
      std::ranges::merge(ours, theirs, std::back_inserter(symbols));
      product.add(symbols, static_cast<std::uint64_t>(our_factor) * static_cast<std::uint64_t>(their_factor));
    }
  }
  return product;
}

}  // namespace bitgauge::passes::fusion
