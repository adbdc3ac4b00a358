"""Fits the polynomials of the elementwise compiler's maths functions, and writes their header.

./dev run python tools/fit_polynomials.py && ./dev format
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp

HEADER = Path(__file__).resolve().parent.parent / "src/elementwise/cpu/coefficients.h"
Real = Any


@dataclass(frozen=True)
class Fit:
    """`weight` turns an error of the polynomial into the relative error of the function that uses it."""

    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: float
    high: float
    terms: int
    bits: int


def solve(fit: Fit) -> tuple[list[float], float]:
    """Coefficients near the minimax ones, lowest first, and their largest error in units of 2^-bits."""
    count = 6 * fit.terms
    cosines = [mp.cospi(mp.mpf(2 * k + 1) / (2 * count)) for k in range(count)]
    points = [fit.low + (fit.high - fit.low) * (1 + cosine) / 2 for cosine in cosines]
    columns = [[fit.weight(x) * x**power for x in points] for power in range(fit.terms)]
    wanted = [fit.weight(x) * fit.target(x) for x in points]
    emphasis = [mp.mpf(1)] * count

    def least_squares(basis: list[list[Real]]) -> list[Real]:
        scaled = [[e * value for e, value in zip(emphasis, column, strict=True)] for column in basis]
        gram = mp.matrix([[mp.fdot(left, right) for right in basis] for left in scaled])
        return list(mp.lu_solve(gram, mp.matrix([mp.fdot(left, wanted) for left in scaled])))

    # Lawson's iteration moves the emphasis to where the error is largest.
    for _ in range(8):
        solution = least_squares(columns)
        rows = zip(*columns, strict=True)
        errors = [abs(mp.fdot(row, solution) - value) for row, value in zip(rows, wanted, strict=True)]
        emphasis = [e * (error / max(errors) + 0.01) for e, error in zip(emphasis, errors, strict=True)]

    # Round one coefficient at a time, so that the later ones make up for it.
    rounded = []
    for power in range(fit.terms):
        exact = least_squares(columns[power:])[0]
        with mp.workprec(fit.bits):
            rounded.append(float(+exact))
        wanted = [value - rounded[-1] * term for value, term in zip(wanted, columns[power], strict=True)]
    return rounded, float(max(map(abs, wanted)) * 2**fit.bits)


def exp_fit(name: str, terms: int, bits: int) -> Fit:
    return Fit(
        name,
        "expm1(r) = r + r^2 P(r), for |r| <= ln(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        -0.3467,
        0.3467,
        terms,
        bits,
    )


def log_fit(name: str, terms: int, bits: int) -> Fit:
    return Fit(
        name,
        "2 atanh(s) = 2s + s^3 P(s^2), for |s| <= 3 - sqrt(8)",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z / 2,
        0,
        0.02944,
        terms,
        bits,
    )


def long_log_fit(name: str, terms: int) -> Fit:
    return Fit(
        name,
        "2 atanh(s) = 2s + 2s^3 / 3 + s^5 P(s^2), to 64 bits",
        lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2 * 2**11,
        0,
        0.02944,
        terms,
        53,
    )


def sin_fit(name: str, terms: int, bits: int) -> Fit:
    return Fit(
        name,
        "sin(r) = r + r^3 P(r^2), for |r| up to a little over pi / 2",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
        0,
        1.58**2,
        terms,
        bits,
    )


def erf_fit(name: str, high: float, terms: int, bits: int) -> Fit:
    return Fit(
        name,
        f"erfc(x) = exp(-x - x P(x)), for 0 <= x <= {high}",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        # The floor keeps the fit close where erf has all but reached 1, so that it does round to 1.
        lambda x: x * max(mp.erfc(x) / mp.erf(x), mp.mpf(2) ** (3 - bits)),
        0,
        high,
        terms,
        bits,
    )


def odd_fit(name: str, function: Callable[[Real], Real], high: float, terms: int, bits: int) -> Fit:
    return Fit(
        name,
        f"{name[:-2]}(r) = r + r^3 P(r^2), for |r| <= {high}",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        high**2,
        terms,
        bits,
    )


def erfc_fit(name: str, knee: int, high: float, terms: int, bits: int) -> Fit:
    def factor(u: Real) -> Real:
        x = knee * (u + 0.5) / (0.5 - u)
        return mp.erfc(x) * mp.exp(x**2) * (1 + 2 * x)

    return Fit(
        name,
        f"erfc(x) = exp(-x^2) (1 + t P(t - 1/2)) / (1 + 2x), with t = x / (x + {knee}), for 0 <= x <= {high}",
        lambda u: (factor(u) - 1) / (u + 0.5),
        lambda u: (u + 0.5) / factor(u),
        -0.5,
        high / (high + knee) - 0.5,
        terms,
        bits,
    )


def main() -> None:
    mp.mp.dps = 100
    fits = [
        exp_fit("exp32", 5, 24),
        exp_fit("exp64", 10, 53),
        log_fit("log32", 3, 24),
        log_fit("log64", 7, 53),
        long_log_fit("long_log64", 8),
        sin_fit("sin32", 4, 24),
        sin_fit("sin64", 8, 53),
        odd_fit("tan32", mp.tan, 0.8, 7, 24),
        odd_fit("tan64", mp.tan, 0.8, 15, 53),
        odd_fit("atan32", mp.atan, 1, 8, 24),
        odd_fit("atan64", mp.atan, 1, 20, 53),
        erfc_fit("erfc32", 2, 10.1, 10, 24),
        erfc_fit("erfc64", 4, 27.3, 21, 53),
        erf_fit("erf32", 4, 8, 24),
        erf_fit("erf64", 6, 23, 53),
    ]
    lines = [
        "// Written by tools/fit_polynomials.py. The lowest power comes first.",
        "#pragma once\n\n#include <array>\n\nnamespace bitgauge::elementwise::coefficients {\n",
    ]
    for fit in fits:
        values, error = solve(fit)
        lines.append(f"/// {fit.meaning}. Relative error: {error:.2f} of a rounding.")
        lines.append(f"inline constexpr std::array {fit.name}{{{', '.join(map(repr, values))}}};")
    HEADER.write_text("\n".join([*lines, "\n}  // namespace bitgauge::elementwise::coefficients\n"]))


if __name__ == "__main__":
    main()
