"""From rows to bearings, with the estimator that a Choice names."""

from typing import TYPE_CHECKING

from doakit.core.array import Array
from doakit.core.bearings import Bearings
from doakit.core.dataset import Dataset
from doakit.core.estimator import Estimator
from doakit.pipeline.choice import Choice

if TYPE_CHECKING:
    from doakit.learned.model import LearnedModel


class Finder:
    def __init__(self, choice: Choice, model: "LearnedModel | None" = None) -> None:
        self.choice, self.model = choice, model
        if model is None and choice.model is not None:
            from doakit.learned.methods import load

            self.model = load(choice.model, squelch=choice.squelch)

    @property
    def array(self) -> Array | None:
        return self.model.card.array if self.model else None

    def estimator(self, data: Dataset) -> Estimator:
        if self.model:
            return self.model
        from doakit.classical.methods import classical_method

        c = self.choice
        return classical_method(c.method or "music")(
            data.array, sources=c.sources, elevation_deg=c.elevation_deg, squelch=c.squelch
        )

    def bearings(self, data: Dataset) -> Bearings:
        return self.estimator(data).predict(data)
