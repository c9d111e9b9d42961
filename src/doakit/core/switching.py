"""Arrays with one receiver, which is switched from antenna to antenna, as in Bluetooth direction finding."""

from dataclasses import dataclass

from doakit.core.array import Array
from doakit.support.errors import InputError

UNUSED = -1


@dataclass(frozen=True)
class Switching:
    """`pattern` lists the elements in the order of switching. Its first entry is the reference antenna."""

    pattern: tuple[int, ...]
    repeat_reference: bool = True  # whether the pattern wraps to its first entry, or to its second
    tone_hz: float = 250e3  # 500 kHz on the 2M PHY
    conjugate: bool | None = None  # whether Q has the other sign; None reads that off the tone

    @property
    def cycle(self) -> tuple[int, ...]:
        """The elements of the samples after the reference period, until they repeat."""
        return self.pattern[1:] + (self.pattern[:1] if self.repeat_reference else ())


class SwitchedArray(Array):
    def __init__(self, array: Array, switching: Switching) -> None:
        super().__init__(array.positions_m, array.speed_m_s)
        self.switching = switching
        if strange := [entry for entry in switching.pattern if not UNUSED <= entry < self.size]:
            raise InputError(
                f"switching.pattern names element {strange[0]}; elements run from 0 to {self.size - 1}, "
                f"and {UNUSED} marks a slot to skip"
            )
        if missing := sorted(set(range(self.size)) - set(switching.cycle)):
            raise InputError(f"switching.pattern never samples element {missing[0]}; add it, or remove its position")
