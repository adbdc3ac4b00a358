// The formulas of core/low_bit.h, once for scalars and for vectors. So this file has no guard, and is
// included inside a namespace that defines `Real`, `Mask` and these on them:
//
//   all(number)   select(mask, a, b)   both(mask, mask)   lesser(a, b) and greater(a, b), which are b for NaN
//   magnitude(x)   with_sign(x, sign)   binade(x)   nearest(x)   truncated(x)   rounded_to<Type>(x)
//   fused(a, b, c), which is a * b + c, rounded once where the processor can, as in PyTorch
//
// `T` is the type in which the values are stored.

/// What the values of one group share.
struct Step {
  Real scale;
  Real inverse;
  Real zero;
};

struct Rounded {
  Real value;
  /// Whether its level needed no clamping.
  Mask inside;
};

/// One value's part in the gradients.
struct Slopes {
  Real input;
  Real scale;
  Real zero;
};

/// It keeps a NaN.
BITGAUGE_HOST_DEVICE inline Real clamped(Real x, float low, float high) {
  return lesser(all(high), greater(all(low), x));
}

BITGAUGE_HOST_DEVICE inline Real in_type(Real x, DType type) {
  if (type == DType::float16) return rounded_to<Float16>(x);
  if (type == DType::bfloat16) return rounded_to<BFloat16>(x);
  return type == DType::float32 ? x : truncated(x);
}

/// `x` lies within the format's range.
BITGAUGE_HOST_DEVICE inline Real nearest_float8(Real x, int mantissa_bits, float least_normal) {
  // Beside this number, float32 has the spacing that the format has at x.
  const Real shifter =
      greater(all(least_normal), binade(x)) * all(static_cast<float>(1 << (23 - mantissa_bits)));
  return with_sign((magnitude(x) + shifter) - shifter, x);
}

template <class T>
struct Formulas {
  Scheme scheme;

  /// What the extremes of a group are taken of. A NaN counts as infinite, and so spoils its whole group.
  BITGAUGE_HOST_DEVICE Real key_of(Real x) const {
    return lesser(scheme.range == Range::magnitude ? magnitude(x) : x, all(INFINITY));
  }

  /// The scale and the zero from the extremes of the keys. `inverse` is not set.
  BITGAUGE_HOST_DEVICE Step choose(Real low, Real high) const {
    if (scheme.range == Range::from_least)
      return {by_divisor(greater(all(scheme.least_span), high - low)), all(0), low};
    if (scheme.range == Range::with_zero) low = lesser(low, all(0)), high = greater(high, all(0));
    const Real span = scheme.range == Range::magnitude
                          ? clamped(high, scheme.least_span, scheme.greatest_span)
                          : high - low;
    const Real scale = greater(stored(all(scheme.least_scale)), stored(by_divisor(stored(span))));
    Real zero = all(0);
    if (scheme.range == Range::with_zero) {
      zero =
          clamped(stored(all(scheme.lowest) - nearest(stored(low / scale))), scheme.lowest, scheme.highest);
    } else if (scheme.range == Range::about_middle) {
      zero = in_type(stored(low + stored(scale * all((scheme.divisor + 1) / 2))), scheme.scale_type);
    }
    return {in_type(scale, scheme.scale_type), all(0), in_type(zero, scheme.zero_type)};
  }

  /// With `about_middle`, the place of the inverse holds the value of level 0.
  BITGAUGE_HOST_DEVICE Step step_of(Real scale, Real zero, bool is_backward) const {
    if (scheme.rounding == Rounding::about_middle) {
      const Real least = zero - in_type(scale * all(middle()), scheme.scale_type);
      const bool is_alike = scheme.zero_type == scheme.scale_type || has_integer_zero();
      return {scale, is_alike ? in_type(least, scheme.scale_type) : least, zero};
    }
    // Only a group of zeros has no scale, and stays as it is.
    if (scheme.rounding == Rounding::float8) return {select(scale == all(0), all(1), scale), all(0), zero};
    if (scheme.rounding == Rounding::learned)
      zero = clamped(is_backward && scheme.has_habit ? truncated(zero + all(0.5F)) : nearest(zero),
                     scheme.lowest, scheme.highest);
    return {scale, in_type(all(1) / scale, scheme.scale_type), zero};
  }

  BITGAUGE_HOST_DEVICE Rounded round(Real x, const Step& step) const {
    const Real level = level_of(position_of(x, step), step);
    const Real kept = clamp_level(level);
    return {value_of(kept, step), is_inside(level, kept)};
  }

  /// The gradient of a value, for a scheme that `is_masked`.
  BITGAUGE_HOST_DEVICE Real pass(Real gradient, Mask inside, const Step& step) const {
    const Real of_level = select(inside, stored(gradient * step.scale), all(0));
    return scheme.rounding == Rounding::about_middle ? of_level / step.scale : of_level * step.inverse;
  }

  BITGAUGE_HOST_DEVICE Slopes slopes(Real gradient, Real x, const Step& step) const {
    const Real position = position_of(x, step);
    const Real level = scheme.rounding == Rounding::learned ? nearest(fused(x, step.inverse, step.zero))
                                                            : level_of(position, step);
    const Real kept = clamp_level(level);
    const Mask inside = is_inside(level, kept);
    if (scheme.rounding == Rounding::float8) {
      const Real of_level = gradient * step.scale;
      const Real passed =
          select(inside, scheme.has_habit ? in_float8(clamp_level(of_level)) : of_level, all(0)) / step.scale;
      return {passed, gradient * in_float8(kept) - passed * position, all(0)};
    }
    const Real blocked = select(inside, all(0), gradient);
    const Real moved = select(inside, position, all(0));
    if (scheme.rounding == Rounding::from_least)
      return {select(inside, gradient, all(0)), gradient * (kept - moved), blocked};
    if (scheme.rounding == Rounding::about_middle) {
      const Real offset = select(inside, all(0), all(middle()));
      return {pass(gradient, inside, step), gradient * (kept - moved - offset), blocked};
    }
    return {scheme.rounding == Rounding::learned ? select(inside, gradient, all(0))
                                                 : pass(gradient, inside, step),
            gradient * (kept - step.zero - moved), all(0) - blocked * step.scale};
  }

  /// For a scheme that `trains_range`: what the greatest key of a group gets, from the sum for its scale. The
  /// least gets the sum for the zero, less this.
  BITGAUGE_HOST_DEVICE Real slope_of_span(Real of_scale, Real low, Real high) const {
    const Real span = scheme.range == Range::magnitude ? high : high - low;
    const Mask is_free = both(span == clamped(span, scheme.least_span, scheme.greatest_span),
                              stored(all(scheme.least_scale)) <= stored(by_divisor(span)));
    return select(is_free, of_scale / all(scheme.divisor), all(0));
  }

  /// What the value `x` gets of that. Equal extremes share alike.
  BITGAUGE_HOST_DEVICE Real share_of(Real x, Real low, Real high, Real for_each_low,
                                     Real for_each_high) const {
    const Real as_high = select(key_of(x) == high, for_each_high, all(0));
    if (scheme.range != Range::magnitude) return as_high + select(x == low, for_each_low, all(0));
    return select(x == all(0), all(0), as_high * with_sign(all(1), x));
  }

 private:
  static constexpr DType type = std::is_same_v<T, Float16>    ? DType::float16
                                : std::is_same_v<T, BFloat16> ? DType::bfloat16
                                                              : DType::float32;

  BITGAUGE_HOST_DEVICE static Real stored(Real x) { return rounded_to<T>(x); }
  BITGAUGE_HOST_DEVICE bool has_integer_zero() const { return scheme.zero_type > DType::float64; }
  /// Then every type holds the levels and their distances from it.
  BITGAUGE_HOST_DEVICE bool has_level_for_zero() const {
    return scheme.range == Range::magnitude || scheme.range == Range::with_zero;
  }
  BITGAUGE_HOST_DEVICE float middle() const { return (scheme.lowest + scheme.highest + 1) / 2; }

  /// The result of an operation with the scale, and of one with the zero too.
  BITGAUGE_HOST_DEVICE Real beside_scale(Real x) const { return scheme.scale_type == type ? stored(x) : x; }
  BITGAUGE_HOST_DEVICE Real beside_zero(Real x) const {
    return scheme.zero_type == type || has_integer_zero() ? beside_scale(x) : x;
  }

  /// On a GPU, PyTorch multiplies by a number's reciprocal.
  BITGAUGE_HOST_DEVICE Real by_divisor(Real x) const {
#ifdef __CUDA_ARCH__
    return x * (1 / scheme.divisor);
#else
    return x / all(scheme.divisor);
#endif
  }

  BITGAUGE_HOST_DEVICE Real in_float8(Real x) const {
    return nearest_float8(x, scheme.mantissa_bits, scheme.least_normal);
  }

  BITGAUGE_HOST_DEVICE Real position_of(Real x, const Step& step) const {
    if (scheme.rounding == Rounding::float8) return x / step.scale;
    if (scheme.rounding == Rounding::from_least) return (x - step.zero) / step.scale;
    if (scheme.rounding == Rounding::about_middle)
      return beside_zero(beside_zero(x - step.inverse) / step.scale);
    return beside_scale(x * step.inverse);
  }

  BITGAUGE_HOST_DEVICE Real level_of(Real position, const Step& step) const {
    if (scheme.rounding == Rounding::float8) return position;
    if (scheme.rounding == Rounding::from_least || scheme.rounding == Rounding::about_middle)
      return nearest(position);
    const Real level = nearest(position) + step.zero;
    return has_level_for_zero() ? level : beside_zero(level);
  }

  BITGAUGE_HOST_DEVICE Real clamp_level(Real level) const {
    return clamped(level, scheme.lowest, scheme.highest);
  }

  BITGAUGE_HOST_DEVICE Mask is_inside(Real level, Real kept) const {
    return scheme.stops_at_bounds ? both(all(scheme.lowest) < level, level < all(scheme.highest))
                                  : level == kept;
  }

  BITGAUGE_HOST_DEVICE Real value_of(Real level, const Step& step) const {
    switch (scheme.rounding) {
      case Rounding::float8:
        return in_float8(level) * step.scale;
      case Rounding::from_least:
        return (level - all(middle())) * step.scale + (step.zero + step.scale * all(middle()));
      case Rounding::about_middle:
        return stored((level - all(middle())) * step.scale) + step.zero;
      case Rounding::learned:
        return (level - step.zero) * step.scale;
      default:
        return (has_level_for_zero() ? level - step.zero : stored(stored(level) - stored(step.zero))) *
               step.scale;
    }
  }
};
