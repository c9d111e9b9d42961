"""How much of everything a run of the study takes."""

from typing import NamedTuple


class Size(NamedTuple):
    azimuth_step_deg: int  # of the simulated training rows
    draws: int  # simulated rows per azimuth and SNR
    trials: int  # simulated test rows per SNR and room
    rows_per_placement: int  # at most, in the user's datasets
    autoencoder_epochs: int
    epochs: int
    seeds: int  # on the user's datasets; the simulation runs one
    embedded_rows: int  # per room, for t-SNE


SIZES = {
    "paper": Size(1, 100, 500, 500, 50, 200, 3, 500),
    "quick": Size(1, 8, 100, 50, 10, 40, 2, 150),
    "tiny": Size(10, 1, 4, 16, 1, 1, 1, 8),
}
