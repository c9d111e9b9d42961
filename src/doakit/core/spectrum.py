"""How well each direction fits, on a regular grid of angles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOT_RANGE_DB = 40.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`power_db` is (rows, azimuths), or (rows, elevations, azimuths) with `elevation_deg`. Each row peaks at 0 dB."""

    azimuth_deg: np.ndarray
    power_db: np.ndarray
    elevation_deg: np.ndarray | None = None

    def plot(self, row: int = 0, axes: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw one row on polar `axes` (new ones by default): a curve over azimuth, or a sky map seen from above."""
        if axes is None:
            import matplotlib.pyplot as plt

            axes = plt.figure(layout="constrained").add_subplot(projection="polar")
        power_db = np.maximum(self.power_db[row], -_PLOT_RANGE_DB)
        if self.elevation_deg is None:
            _draw_curve(axes, self.azimuth_deg, power_db, style)
        else:
            _draw_sky(axes, self.azimuth_deg, self.elevation_deg, power_db, style)
        return axes


def _draw_curve(axes: "Axes", azimuth_deg: np.ndarray, power_db: np.ndarray, style: dict[str, Any]) -> None:
    azimuth = np.unwrap(np.radians(azimuth_deg))
    if np.ptp(azimuth) > 1.9 * np.pi:
        azimuth, power_db = np.r_[azimuth, azimuth[0] + 2 * np.pi], np.r_[power_db, power_db[0]]
    axes.plot(azimuth, power_db, **style)
    axes.set_ylim(-_PLOT_RANGE_DB, 0)
    axes.set_yticks([-30, -20, -10, 0], ["−30", "−20", "−10", "0 dB"], fontsize="small")
    axes.set_xlabel("azimuth")


def _draw_sky(
    axes: "Axes", azimuth_deg: np.ndarray, elevation_deg: np.ndarray, power_db: np.ndarray, style: dict[str, Any]
) -> None:
    azimuth = np.unwrap(np.radians(azimuth_deg))
    mesh = axes.pcolormesh(azimuth, 90 - elevation_deg, power_db, shading="nearest", rasterized=True, **style)
    rings = [ring for ring in (60, 30, 0, -30, -60) if ring >= elevation_deg.min()]
    axes.set_ylim(0, 90 - elevation_deg.min())
    axes.set_yticks([90 - ring for ring in rings], [f"{ring}°" for ring in rings], color="white", fontsize="small")
    axes.grid(alpha=0.3)
    axes.set_xlabel("azimuth; rings: elevation")
    axes.figure.colorbar(mesh, ax=axes, label="dB", shrink=0.7, pad=0.12)
