"""Which part of a stream of samples makes each row."""

from dataclasses import dataclass

from doakit.dsp.block import Span
from doakit.support.errors import InputError

DEFAULT_WINDOW_S = 0.5
DEFAULT_WINDOW_SAMPLES = 2**20  # where the sample rate is unknown
DEFAULT_BANDWIDTH_HZ = 12_500.0
MAX_TUNES = 64

_LONGEST_WINDOW = 2**53


@dataclass(frozen=True)
class Tuning:
    """`tunes_hz` are absolute frequencies. Without them and a `bandwidth_hz`, the whole band is used."""

    tunes_hz: tuple[float, ...] = ()
    bandwidth_hz: float | None = None
    window: Span | None = None
    keep_dc: bool = False
    wideband: bool = False  # keep the band's bins apart, each with its own wavelength

    def __post_init__(self) -> None:
        if len(self.tunes_hz) > MAX_TUNES:
            raise InputError(f"--tune is given {len(self.tunes_hz)} times; the limit is {MAX_TUNES}")
        if self.window is not None and self.window.value <= 0:
            raise InputError("--window must be longer than 0")

    def window_samples(self, sample_rate_hz: float | None) -> int:
        if self.window is not None:
            return min(self.window.samples(sample_rate_hz), _LONGEST_WINDOW)
        if sample_rate_hz is None:
            return DEFAULT_WINDOW_SAMPLES
        return min(max(round(DEFAULT_WINDOW_S * sample_rate_hz), 64), _LONGEST_WINDOW)
