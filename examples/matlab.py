"""Your own estimator beside doakit's, on MATLAB files. Run it in an empty folder."""

import numpy as np
import stand_in_files

import doakit as dk


class PhaseStep:
    """The mean phase step between neighbours on a line. Any object with such a `predict` is an estimator."""

    def predict(self, data, snapshots=None):
        step = np.angle(np.trace(data.cov, offset=-1, axis1=1, axis2=2))
        spacing_m = data.positions_m[1, 1] - data.positions_m[0, 1]
        sine = step * data.array.speed_m_s / (2 * np.pi * data.frequency_hz * spacing_m)
        return dk.Bearings(np.degrees(np.arcsin(np.clip(sine, -1, 1))))


stand_in_files.matlab()  # simulated trials/; use your own instead

array = dk.Array.linear(8, spacing_m=0.15)
trials = dk.read("trials/labels.csv", array=array, frequency_hz="1GHz")
comparison = dk.compare({"mine": PhaseStep(), "esprit": dk.Esprit(array), "music": dk.Music(array)}, trials)
comparison.save("report.html")
print(comparison)
