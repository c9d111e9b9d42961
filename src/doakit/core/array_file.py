"""Arrays as people describe them: a TOML file, or a preset such as `kraken:0.2`."""

from pathlib import Path
from typing import Annotated, Literal

import pydantic

from doakit.core.array import Array
from doakit.core.units import LIGHT_M_S, parse_hz
from doakit.support.atomic import AnyPath
from doakit.support.errors import InputError, about
from doakit.support.toml_file import Section, read_toml, validated

Hertz = Annotated[float, pydantic.BeforeValidator(parse_hz)]

_KEYS_OF_SHAPE = {
    None: ("positions_m",),
    "circular": ("elements", "radius_m"),
    "linear": ("elements", "spacing_m"),
    "rectangular": ("rows", "columns", "spacing_m"),
    "kraken": ("radius_m",),
}
_KRAKEN_ELEMENTS = 5


class ArraySpec(Section):
    """Either `positions_m`, or a `shape` with its sizes."""

    positions_m: list[list[float]] | None = None
    shape: Annotated[
        Literal["circular", "linear", "rectangular", "kraken"] | None,
        pydantic.BeforeValidator(lambda name: str(name).lower()),
    ] = None
    elements: int = 0
    rows: int = 0
    columns: int = 0
    radius_m: float = 0
    spacing_m: float = 0
    clockwise: bool = False
    speed_m_s: float = LIGHT_M_S

    @pydantic.model_validator(mode="after")
    def _check(self) -> "ArraySpec":
        needed = _KEYS_OF_SHAPE[self.shape]
        sizes = {key for keys in _KEYS_OF_SHAPE.values() for key in keys} | {"clockwise"}
        given = (self.model_fields_set & sizes) - ({"clockwise"} if self.shape == "circular" else set())
        if given != set(needed):
            subject = f"a {self.shape} array" if self.shape else "an array without a `shape`"
            raise ValueError(f"{subject} takes {', '.join(needed)}; found {', '.join(sorted(given)) or 'nothing'}")
        self.build()
        return self

    def build(self) -> Array:
        speed = self.speed_m_s
        match self.shape:
            case "circular":
                return Array.circular(self.elements, self.radius_m, clockwise=self.clockwise, speed_m_s=speed)
            case "kraken":
                return Array.circular(_KRAKEN_ELEMENTS, self.radius_m, clockwise=True, speed_m_s=speed)
            case "linear":
                return Array.linear(self.elements, self.spacing_m, speed_m_s=speed)
            case "rectangular":
                return Array.rectangular(self.rows, self.columns, self.spacing_m, speed_m_s=speed)
        return Array(self.positions_m or [], speed)


def load_array(description: AnyPath) -> Array:
    """The array in a TOML file, or a preset: `kraken:R`, `circular:M:R`, `linear:M:D`, `rectangular:ROWS:COLUMNS:D`."""
    shape, *sizes = str(description).lower().split(":")
    if Path(description).exists() or shape not in _KEYS_OF_SHAPE:
        return read_toml(description, ArraySpec).build()
    keys = _KEYS_OF_SHAPE[shape]
    with about(description):
        if len(sizes) != len(keys):
            raise InputError(f"write this preset as {':'.join([shape, *map(str.upper, keys)])}")
        return validated({"shape": shape, **dict(zip(keys, sizes, strict=True))}, ArraySpec).build()
