"""The canonical spelling of a JSON number."""

import math

MAX_ROUNDED_DIGITS = 17
MAX_PLAIN_DIGITS = 21


def canonical_number(literal: str, *, exact: bool) -> str | None:
    """Return None if the number is not zero, but its nearest double is zero or infinite."""
    mantissa, _, exponent = literal.lower().removeprefix("-").partition("e")
    if not mantissa.strip("0."):
        return "0"
    double = abs(float(literal))
    if double == 0 or math.isinf(double):
        return None
    digits, point = _decimal(mantissa, exponent)
    is_plain_integer = len(digits) <= point <= MAX_PLAIN_DIGITS
    if not (exact or is_plain_integer or len(digits) > MAX_ROUNDED_DIGITS):
        mantissa, _, exponent = repr(double).partition("e")
        digits, point = _decimal(mantissa, exponent)
    return ("-" if literal.startswith("-") else "") + _lay_out(digits, point)


def _decimal(mantissa: str, exponent: str) -> tuple[str, int]:
    """Return the significant digits, and the `point` for which the value is 0.digits * 10**point."""
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    # Leading zeros count against int()'s limit. Without them, the exponent of a finite double is short.
    power = int(exponent.lstrip("+-0") or "0") * (-1 if exponent.startswith("-") else 1)
    return digits.rstrip("0"), len(digits) - len(fraction) + power


def _lay_out(digits: str, point: int) -> str:
    """ECMAScript's Number::toString."""
    if len(digits) <= point <= MAX_PLAIN_DIGITS:
        return digits.ljust(point, "0")
    if 0 < point <= MAX_PLAIN_DIGITS:
        return f"{digits[:point]}.{digits[point:]}"
    if -6 < point <= 0:
        return f"0.{'0' * -point}{digits}"
    return f"{digits[0]}.{digits[1:]}".removesuffix(".") + f"e{point - 1:+}"
