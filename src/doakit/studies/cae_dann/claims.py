"""The paper's claims, each with the test that decides it."""

import numpy as np

from doakit.studies.cae_dann.methods import CAE_DANN, CNN, DANN, MUSIC, NO_ALIGNMENT, WITHOUT_GRL, WITHOUT_MMD
from doakit.studies.cae_dann.outcomes import MEASURES, Outcomes
from doakit.studies.findings import Claim
from doakit.studies.store import Result

# In the source room and the target room: the paper's Tables 4 and 5.
PUBLISHED_DEG = {
    "RMSE": {
        CAE_DANN: (3.156, 5.486),
        DANN: (6.651, 8.458),
        WITHOUT_MMD: (3.032, 8.752),
        WITHOUT_GRL: (2.981, 10.976),
        CNN: (2.854, 52.466),
        MUSIC: (84.230, 92.816),
    },
    "MAE": {
        CAE_DANN: (3.591, 6.148),
        DANN: (7.275, 10.484),
        WITHOUT_MMD: (4.864, 11.776),
        WITHOUT_GRL: (3.418, 12.257),
        CNN: (3.351, 64.527),
        MUSIC: (88.571, 124.876),
    },
}
PUBLISHED_S = {CAE_DANN: 9.975e-3, DANN: 7.558e-3, CNN: 6.975e-3, MUSIC: 9.662e-1}  # its Table 1

_RIVALS = (DANN, CNN, MUSIC)
_RMSE = PUBLISHED_DEG["RMSE"]
_MIXED = 0.25  # half of what two rooms that cannot be told apart would give


def of_simulation(outcomes: Outcomes) -> list[Claim]:
    curves = {
        method: np.concatenate([outcomes.by_snr(measure, method, "target") for measure in MEASURES])
        for method in (CAE_DANN, *_RIVALS)
    }
    wins = curves[CAE_DANN] < np.min([curves[rival] for rival in _RIVALS], axis=0)
    mae = {method: outcomes.by_seed("MAE", method, "target")[0] for method in curves}
    cnn_at_home = outcomes.by_seed("MAE", CNN, "source")[0]
    below = [outcomes.by_snr("RMSE", name, "target") < outcomes.by_snr("MAE", name, "target") for name in curves]
    return [
        Claim(
            "Simulation: in the target room CAE-DANN beats DANN, CNN and MUSIC at every SNR",
            "Figures 6 to 9",
            f"best in {wins.sum()} of {wins.size} RMSEs and MAEs",
            wins.all(),
        ),
        Claim(
            "Simulation: the CNN does worse in the target room than in the source room, and than CAE-DANN",
            "Figures 6 to 9",
            f"MAE {mae[CNN]:.1f}° there, {cnn_at_home:.1f}° in the source room; CAE-DANN {mae[CAE_DANN]:.1f}°",
            mae[CNN] > max(cnn_at_home, mae[CAE_DANN]),
        ),
        Claim(
            "Simulation: MUSIC is the worst of the four",
            "Figures 6 to 9",
            "MAE " + ", ".join(f"{name} {value:.1f}°" for name, value in mae.items()),
            mae[MUSIC] == max(mae.values()),
        ),
        Claim(
            "RMSE is usually a little below MAE",
            "Tables 4 and 5",
            f"in {np.sum(below)} of {np.size(below)} cases; on one sample it cannot be",
            np.mean(below) > 0.5,
        ),
    ]


def of_rooms(outcomes: Outcomes | None, mapped: Result | None) -> list[Claim]:
    """On the paper's measured protocol. An ablation's claim holds if it does so with every seed."""
    headline = "Rooms: CAE-DANN's RMSE in the target room, at the labelled placements"
    if outcomes is None or mapped is None:
        return [Claim(headline, f"{_RMSE[CAE_DANN][1]}°", "needs --source and --target", None)]

    def rmse(method: str, test: str = "target") -> np.ndarray:
        return outcomes.by_seed("RMSE", method, test)

    def beats(claim: str, better: str, worse: str) -> Claim:
        wins = rmse(better) < rmse(worse)
        paper = f"{_RMSE[better][1]}° against {_RMSE[worse][1]}°" if worse in _RMSE else "no such control"
        ours = f"{rmse(better).mean():.2f}° against {rmse(worse).mean():.2f}°; {wins.sum()} of {wins.size} seeds"
        return Claim(f"Rooms: {claim}", paper, ours, wins.all())

    home, away = _RMSE[CAE_DANN]
    between = rmse(CAE_DANN, "between").mean() if "between" in outcomes.protocols[0].tests else None
    best_at_home = min(_RMSE, key=lambda method: rmse(method, "source").mean())
    before, after = mapped["code mixing"], mapped["features mixing"]
    return [
        Claim(headline, f"{away}°", f"{rmse(CAE_DANN).mean():.2f}°", rmse(CAE_DANN).mean() <= away),
        Claim(
            f"Rooms: it is about as good at placements in between (RMSE within {away}°)",
            "Figures 16 and 17",
            "needs --between" if between is None else f"{between:.2f}°",
            None if between is None else between <= away,
        ),
        Claim(
            "Rooms: CAE-DANN's RMSE in the source room",
            f"{home}°",
            f"{rmse(CAE_DANN, 'source').mean():.2f}°",
            rmse(CAE_DANN, "source").mean() <= home,
        ),
        beats("the autoencoder helps", CAE_DANN, DANN),
        beats("MMD helps", CAE_DANN, WITHOUT_MMD),
        beats("gradient reversal helps", CAE_DANN, WITHOUT_GRL),
        beats("gradient reversal alone beats MMD alone", WITHOUT_MMD, WITHOUT_GRL),
        beats("alignment adds to what the same labels give without it", CAE_DANN, NO_ALIGNMENT),
        beats("CAE-DANN beats a CNN that saw only the source room", CAE_DANN, CNN),
        Claim(
            "Rooms: the CNN is the best of the six in the source room",
            f"{_RMSE[CNN][0]}°",
            f"{rmse(CNN, 'source').mean():.2f}°; best: {best_at_home}, {rmse(best_at_home, 'source').mean():.2f}°",
            best_at_home == CNN,
        ),
        Claim(
            "Rooms: MUSIC is little better than a guess (RMSE over half the paper's)",
            "{}° and {}°".format(*_RMSE[MUSIC]),
            f"{rmse(MUSIC, 'source').mean():.1f}° and {rmse(MUSIC).mean():.1f}°",
            rmse(MUSIC).mean() > _RMSE[MUSIC][1] / 2,
        ),
        Claim(
            f"Rooms: alignment mixes the features (over {_MIXED:.0%} of rows lie nearest to one of the other room)",
            "Figures 12 and 13",
            f"{before:.0%} before, {after:.0%} after",
            bool(after > max(before, _MIXED)),
        ),
    ]


def of_run_times(seconds: Result) -> list[Claim]:
    """Worded without the figures, which differ from run to run and stand in their own table."""
    comparable = seconds[CAE_DANN] < 10 * min(seconds[DANN], seconds[CNN])
    faster = bool(seconds[CAE_DANN] < seconds[MUSIC] / 2)
    return [
        Claim(
            "CAE-DANN's run time is of the order of DANN's and the CNN's",
            "10.0 ms against 7.6 and 7.0 ms",
            f"{'within' if comparable else 'over'} ten times theirs",
            comparable,
        ),
        Claim(
            "CAE-DANN is far faster than MUSIC",
            "10.0 ms against 966 ms",
            f"{'under' if faster else 'over'} half of MUSIC's time",
            faster,
        ),
    ]
