"""Frequencies as people type and read them."""

import math
import re

from doakit.support.errors import InputError

LIGHT_M_S = 299_792_458.0

_EXPONENT = {"": 0, "k": 3, "m": 6, "g": 9}
_FREQUENCY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d{1,3}))?\s*([kmg]?)(?:hz|s/s|sps)?", re.IGNORECASE)


def parse_hz(text: str | float) -> float:
    """Read `433.92e6`, `433.92MHz` or `12.5 kHz`. The result is positive and finite."""
    match = _FREQUENCY.fullmatch(str(text).strip())
    hertz = float(f"{match[1]}e{int(match[2] or 0) + _EXPONENT[match[3].lower()]}") if match else math.nan
    if not 0 < hertz < math.inf:
        raise InputError(f"{text!r} is not a positive frequency; write it as 433.92e6 or 433.92MHz")
    return hertz


def format_hz(hertz: float) -> str:
    scale, prefix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(hertz) >= pair[0]), (1, ""))
    return f"{hertz / scale:.7g} {prefix}Hz"
