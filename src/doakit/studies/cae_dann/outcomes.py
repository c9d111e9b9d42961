"""The errors of every method on one protocol, over its seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import doakit as dk
from doakit.core.scores import NO_BEARING_DEG
from doakit.studies.cae_dann.methods import Trial, run_trial
from doakit.studies.cae_dann.protocols import Protocol
from doakit.studies.cae_dann.sizes import Size
from doakit.studies.store import Result, Store
from doakit.support.workers import Workers


@dataclass(frozen=True)
class Outcomes:
    protocols: Sequence[Protocol]  # one per seed
    results: dict[str, list[Result]]  # by method, then seed

    @classmethod
    def of(
        cls, protocols: Sequence[Protocol], methods: Sequence[str], size: Size, store: Store, workers: Workers
    ) -> "Outcomes":
        """Run the trials that the store lacks."""
        trials = [Trial(method, protocol, size) for protocol in protocols for method in methods]
        done = store.run(run_trial, {trial.name: trial for trial in trials}, workers, "Training and testing")
        return cls(protocols, {name: [done[one.name] for one in trials if one.method == name] for name in methods})

    def truth(self, test: str, seed: int = 0) -> dk.Dataset:
        return self.protocols[seed].tests[test].folded()

    def errors_deg(self, method: str, test: str, seed: int = 0) -> np.ndarray:
        truth, (azimuth, elevation) = self.truth(test, seed), self.results[method][seed][test]
        assert truth.azimuth_deg is not None
        elevation = None if truth.elevation_deg is None else elevation
        errors = dk.angle_between(azimuth, truth.azimuth_deg, elevation, truth.elevation_deg)
        return np.nan_to_num(errors, nan=NO_BEARING_DEG)

    def by_seed(self, measure: str, method: str, test: str) -> np.ndarray:
        return np.array([MEASURES[measure](self.errors_deg(method, test, seed)) for seed in range(len(self.protocols))])

    def by_snr(self, measure: str, method: str, test: str) -> np.ndarray:
        errors, snr_db = self.errors_deg(method, test), self.truth(test).extras["snr_db"]
        return np.array([MEASURES[measure](errors[snr_db == level]) for level in np.unique(snr_db)])


MEASURES: dict[str, Callable[[np.ndarray], float]] = {
    "RMSE": lambda errors: np.sqrt(np.mean(errors**2)),
    "MAE": np.mean,
}
