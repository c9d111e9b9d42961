"""Covariances of one array, with what is known about each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from doakit.core.angles import to_angles, to_direction, wrap_azimuth
from doakit.core.array import Array, require_array
from doakit.core.units import parse_hz
from doakit.support.atomic import AnyPath
from doakit.support.errors import InputError

COLUMNS = ("cov", "frequency_hz", "snapshots", "azimuth_deg", "elevation_deg", "group", "time_s")


class Dataset:
    """Rows of covariances `cov` (rows, M, M) from one `array`. Every other column is (rows,), or one value for all.

    - `snapshots` is 0 where it is unknown.
    - `azimuth_deg` and `elevation_deg` are the true angles: (rows,), or (rows, sources) for several. NaN is unknown.
    - `group` names each row's placement. Without it, each row is its own. Every split is by group.
    - `extras` are other arrays to keep. Those as long as the dataset follow its rows.

    Indexing by a slice, a mask or row numbers gives a Dataset.
    """

    def __init__(
        self,
        cov: ArrayLike,
        array: Array,
        frequency_hz: ArrayLike,
        *,
        snapshots: ArrayLike | None = None,
        azimuth_deg: ArrayLike | None = None,
        elevation_deg: ArrayLike | None = None,
        group: ArrayLike | None = None,
        time_s: ArrayLike | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        require_array(array)
        self.array = array
        self.cov = as_batch(cov, array.size)
        rows = len(self.cov)
        self.frequency_hz = frequency_column(frequency_hz, rows)
        array.require_usable_at(self.frequency_hz.min(initial=np.inf))
        self.snapshots = snapshots_column(snapshots, rows)
        self.azimuth_deg, self.elevation_deg = _labels(azimuth_deg, elevation_deg, rows)
        self.group = None if group is None else _column("group", group, rows, numeric=False)
        self.time_s = None if time_s is None else _column("time_s", time_s, rows)
        self.extras = {name: np.asarray(values) for name, values in (extras or {}).items()}

    def __len__(self) -> int:
        return len(self.cov)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        chosen: Any = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        extras = {name: kept[chosen] if self._follows_rows(kept) else kept for name, kept in self.extras.items()}
        return self.replace(**{name: column[chosen] for name, column in self.columns.items()}, extras=extras)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} rows, {self.placement_count} placements, {self.is_labelled.sum()} labelled)"

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns that are present, by name."""
        return {name: getattr(self, name) for name in COLUMNS if getattr(self, name) is not None}

    @property
    def positions_m(self) -> np.ndarray:
        return self.array.positions_m

    @property
    def is_labelled(self) -> np.ndarray:
        if self.azimuth_deg is None:
            return np.zeros(len(self), bool)
        known = ~np.isnan(self.azimuth_deg)
        return known if known.ndim == 1 else known.any(axis=1)

    @property
    def is_usable(self) -> np.ndarray:
        """Which rows are finite and not zero."""
        return np.isfinite(self.cov.sum(axis=(1, 2))) & (np.einsum("rii->r", self.cov).real > 0)

    @property
    def directions(self) -> np.ndarray:
        """The labels as unit vectors, (rows, 3) or (rows, sources, 3); in the x-y plane without elevations."""
        if self.azimuth_deg is None:
            raise InputError("the data has no labels; add each row's true `azimuth_deg`")
        return to_direction(self.azimuth_deg, self.elevation_deg)

    @property
    def placement(self) -> np.ndarray:
        """Each row's group as a number from 0."""
        if self.group is None:
            return np.arange(len(self))
        return np.unique(self.group, return_inverse=True, equal_nan=False)[1]

    @property
    def placement_count(self) -> int:
        return int(self.placement.max(initial=-1)) + 1

    def replace(self, **changes: Any) -> Self:
        """A dataset with some of the constructor's arguments changed. The others are shared, not copied."""
        return type(self)(**{"array": self.array, "extras": self.extras, **self.columns, **changes})

    def without_labels(self) -> Self:
        """Only what a receiver would know: no angles, groups or extras."""
        return self.replace(azimuth_deg=None, elevation_deg=None, group=None, extras=None)

    def grouped_by_direction(self) -> Self:
        """With one placement for each distinct label, and one for all rows that have none."""
        known = np.zeros((len(self), 1)) if self.azimuth_deg is None else np.nan_to_num(self.directions.round(6))
        return self.replace(group=np.unique(known, axis=0, return_inverse=True)[1].ravel())

    def folded(self) -> Self:
        """With each label that lies behind a flat or line array mirrored to its front, where estimators report it."""
        direction = self.directions
        if self.array.front is None or not (direction @ self.array.front < -1e-12).any():
            return self
        azimuth, elevation = to_angles(self.array.fold(direction))
        known = None if self.elevation_deg is None else np.where(np.isnan(self.elevation_deg), np.nan, elevation)
        return self.replace(azimuth_deg=azimuth, elevation_deg=known)

    def split(self, share: float | None = None, *, placements: int | None = None, seed: int = 0) -> tuple[Self, Self]:
        """A random `share` (or number) of the placements, and the rest."""
        total = self.placement_count
        if placements is None:
            if share is None or not 0 < share < 1:
                raise InputError("split takes a share between 0 and 1, or a number of placements")
            placements = min(max(round(share * total), 1), total - 1)
        if not 0 < placements < total:
            raise InputError(f"cannot split {total} placements so that both parts hold some; record more placements")
        first = self._shuffled_placement(seed) < placements
        return self[first], self[~first]

    def folds(self, count: int, seed: int = 0) -> Iterator[tuple[Self, Self]]:
        """(training, held out) for cross-validation by placement; fewer than `count` if placements are fewer."""
        count = min(count, self.placement_count)
        if count < 2:
            raise InputError("cross-validation needs two placements or more; record more placements")
        fold = self._shuffled_placement(seed) % count
        return ((self[fold != held], self[fold == held]) for held in range(count))

    @classmethod
    def concat(cls, parts: Sequence["Dataset"], *, shared_groups: bool = False) -> "Dataset":
        """The rows of all parts. Their placements stay apart, unless `shared_groups` says that equal names are one."""
        first = parts[0]
        if len(parts) == 1:
            return first
        for part in parts[1:]:
            first.array.require_same(part.array, part.frequency_hz.max(initial=1.0), "the first part")
        names = [name for name in COLUMNS if name != "group" and any(name in part.columns for part in parts)]
        columns = {name: _joined(name, parts) for name in names}
        extras = {
            name: np.concatenate([part.extras[name] for part in parts]) if first._follows_rows(kept) else kept
            for name, kept in first.extras.items()
            if all(part._extra_layout(name) == first._extra_layout(name) for part in parts)
        }
        return cls(array=first.array, group=_joined_groups(parts, shared_groups), extras=extras, **columns)

    def save(self, path: AnyPath) -> None:
        from doakit.core.dataset_file import save_dataset

        save_dataset(self, path)

    def _shuffled_placement(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).permutation(self.placement_count)[self.placement]

    def _follows_rows(self, values: np.ndarray) -> bool:
        return values.shape[:1] == (len(self),)

    def _extra_layout(self, name: str) -> tuple[bool, tuple[int, ...]] | None:
        values = self.extras.get(name)
        return None if values is None else (self._follows_rows(values), values.shape[1:])


def require_dataset(data: object, name: str = "the data") -> None:
    if not isinstance(data, Dataset):
        raise InputError(f"{name} is a {type(data).__name__}; give a doakit.Dataset, such as doakit.read(path) makes")


def as_batch(cov: ArrayLike, elements: int) -> np.ndarray:
    """(M, M) or (rows, M, M) as a complex batch."""
    batch = np.asarray(cov)
    if batch.ndim not in (2, 3) or batch.shape[-2:] != (elements, elements):
        raise InputError(
            f"cov has shape {batch.shape}, but an array of {elements} elements needs (rows, {elements}, {elements}); "
            "doakit.covariance(samples) makes it from samples"
        )
    if batch.dtype.kind != "c":
        if batch.dtype.kind not in "iuf":
            raise InputError(f"cov holds {batch.dtype}; give complex numbers")
        batch = batch.astype(complex)
    return batch if batch.ndim == 3 else batch[None]


def frequency_column(frequency_hz: ArrayLike, rows: int) -> np.ndarray:
    column = _column("frequency_hz", parse_hz(frequency_hz) if isinstance(frequency_hz, str) else frequency_hz, rows)
    if not (column > 0).all():
        raise InputError(f"frequency_hz must be positive, not {column[~(column > 0)][0]}")
    return column


def snapshots_column(snapshots: ArrayLike | None, rows: int) -> np.ndarray:
    if snapshots is None:
        return np.zeros(rows)
    column = np.nan_to_num(_column("snapshots", snapshots, rows))
    if (column < 0).any():
        raise InputError(f"snapshots must be positive, not {column.min():g}")
    return column


def _column(name: str, values: ArrayLike, rows: int, *, numeric: bool = True, wide: bool = False) -> np.ndarray:
    column = np.asarray(values)
    if numeric:
        if column.dtype.kind not in "iuf":
            raise InputError(f"{name} holds {column.dtype}; give real numbers")
        column = column.astype(float, copy=False)
        if np.isinf(column).any():
            raise InputError(f"{name} holds infinity; give finite numbers")
    if column.size == 1 and (rows == 1 or not wide or column.ndim == 0):
        return np.full(rows, column.ravel()[0])
    if wide and column.ndim == 2 and len(column) == rows and column.shape[1] > 1:
        return column
    if column.shape not in ((rows,), (rows, 1), (1, rows)):
        raise InputError(f"{name} has shape {column.shape}, but there are {rows} rows; give one value per row")
    return column.ravel()


def _labels(
    azimuth_deg: ArrayLike | None, elevation_deg: ArrayLike | None, rows: int
) -> tuple[np.ndarray | None, np.ndarray | None]:
    if azimuth_deg is None:
        if elevation_deg is not None:
            raise InputError("there is elevation_deg but no azimuth_deg; give both, or azimuth alone")
        return None, None
    azimuth = wrap_azimuth(_column("azimuth_deg", azimuth_deg, rows, wide=True))
    if elevation_deg is None:
        return azimuth, None
    elevation = _column("elevation_deg", elevation_deg, rows, wide=True)
    if elevation.shape != azimuth.shape:
        raise InputError(f"elevation_deg has shape {elevation.shape}, but azimuth_deg {azimuth.shape}; make them equal")
    if (abs(elevation) > 90).any():
        raise InputError(f"elevation_deg reaches {np.nanmax(abs(elevation)):g}; it runs from -90 to 90, 0 being level")
    return azimuth, None if rows and np.isnan(elevation).all() else elevation


def _joined(name: str, parts: Sequence[Dataset]) -> np.ndarray:
    """One column of all parts, NaN where a part lacks it or has fewer sources."""
    columns = [part.columns.get(name, np.full(len(part), np.nan)) for part in parts]
    if any(column.ndim == 2 for column in columns):
        columns = [column if column.ndim == 2 else column[:, None] for column in columns]
        width = max(column.shape[1] for column in columns)
        columns = [np.pad(column, ((0, 0), (0, width - column.shape[1])), constant_values=np.nan) for column in columns]
    return np.concatenate(columns)


def _joined_groups(parts: Sequence[Dataset], shared: bool) -> np.ndarray | None:
    named = [part.group for part in parts if part.group is not None]
    if not named:
        return None
    if shared and len(named) == len(parts):
        return np.concatenate(named)
    if shared:
        raise InputError("some parts have a `group` and some do not; give it in all or in none")
    offsets = np.cumsum([0, *(part.placement_count for part in parts[:-1])])
    return np.concatenate([part.placement + offset for part, offset in zip(parts, offsets, strict=True)])
