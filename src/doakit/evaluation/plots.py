"""The figures that compare estimators on labelled rows."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doakit.core.dataset import Dataset
from doakit.core.estimator import HasSpectrum
from doakit.core.scores import Matches
from doakit.evaluation.style import colours_of, panels, plain

_MOST_POINTS = 4000
_MOST_COLUMNS = 4


def error_cdf(matches: Mapping[str, Matches]) -> Figure:
    """The share of all true sources found within each error, so that a curve with misses never reaches 1."""
    figure, (axes,) = panels(size_in=(7.0, 3.8))
    colours = colours_of(list(matches))
    widest_deg = 1e-3
    for name, match in matches.items():
        errors = np.sort(match.error_deg[~np.isnan(match.error_deg)])
        shown = _spread(len(errors))
        axes.plot(errors[shown], (shown + 1) / len(match.error_deg), color=colours[name], label=plain(name), lw=2)
        widest_deg = max(widest_deg, np.quantile(errors, 0.97) if len(errors) else 0)
    axes.set(xlabel="error (°)", ylabel="share of sources within it", xlim=(0, widest_deg), ylim=(0, 1))
    axes.legend(loc="lower right")
    return figure


def predicted_against_true(matches: Mapping[str, Matches], angle: str) -> Figure:
    """`angle` is "azimuth" or "elevation"."""
    columns = min(len(matches), _MOST_COLUMNS)
    figure, grid = panels(-(-len(matches) // columns), columns, size_in=(3.3, 3.3))
    colours = colours_of(list(matches))
    for axes, (name, match) in zip(grid, matches.items(), strict=False):
        shown = _spread(len(match.row))
        true, predicted = (getattr(match, f"{kind}{angle}_deg")[shown] for kind in ("true_", ""))
        ticks = np.arange(0, 361, 90) if angle == "azimuth" else np.arange(-90 if (true < 0).any() else 0, 91, 30)
        axes.plot(ticks, ticks, color="#bbbbbb", lw=1, zorder=1)
        axes.scatter(true, predicted, s=7, alpha=0.5, color=colours[name], linewidths=0, zorder=2)
        axes.set(title=plain(name), xlabel=f"true {angle} (°)", ylabel=f"predicted {angle} (°)")
        axes.set(xticks=ticks, yticks=ticks, aspect="equal")
    for unused in grid[len(matches) :]:
        unused.set_visible(False)
    return figure


def spectra(estimators: Mapping[str, HasSpectrum], data: Dataset, colours: Mapping[str, str]) -> Figure:
    """One line of panels per estimator and one column per row of `data`, with the truth marked."""
    figure, grid = panels(len(estimators), len(data), size_in=(3.7, 3.3), polar=True)
    for line, (name, estimator) in enumerate(estimators.items()):
        spectrum = estimator.spectrum(data)
        is_map = spectrum.elevation_deg is not None
        for row in range(len(data)):
            axes = spectrum.plot(row, grid[line * len(data) + row], **({} if is_map else {"color": colours[name]}))
            axes.set_title(plain(name))
            _mark_truth(axes, data[row], is_map)
    return figure


def _mark_truth(axes: Axes, row: Dataset, is_map: bool) -> None:
    azimuth = np.radians(np.ravel(row.columns["azimuth_deg"]))
    if is_map and row.elevation_deg is not None:
        axes.plot(azimuth, 90 - row.elevation_deg.ravel(), "x", color="red", markersize=9, markeredgewidth=2)
        return
    for one in azimuth[~np.isnan(azimuth)]:
        axes.axvline(one, color="red", linestyle="--", linewidth=1.2)


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int)
