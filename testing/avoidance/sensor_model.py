"""A statistical model of the onboard detector, fitted to its results on known flights.

Sizes and rates are in pixels, so the model applies to any lens.
"""

import json
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import ndtr

MODEL_PATH = Path(__file__).with_suffix(".json")
SAMPLE_DTYPE = np.dtype(
    [
        (name, float)
        for name in (
            *("stamp", "size", "true_time", "true_rate"),
            *("size_ratio", "time", "azimuth_rate", "elevation_rate"),  # NaN if not reported
        )
    ]
)

_SIZE_EDGES_PX = np.array([2, 4, 5.5, 7.5, 10, 14, 20, 30, 60])
_TIME_EDGES_S = np.array([2, 8, 13, 20, 35])
_QUANTILE_LEVELS = np.array([0.005, 0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.98, 0.995])
_MIN_CELL_SAMPLE_COUNT = 25
_MAX_TRUE_RATE_PX_S = 0.5  # below it, a reported rate counts as error
_TRACK_DELAY_S, _TIME_DELAY_S = 1.5, 2.5  # from entering the view to a rate, and to a time
_ERROR_CORRELATION_TIME_S = 3.0


def fit_sensor_model(tracks):
    """Return the model's tables from one array of SAMPLE_DTYPE for each intruder."""
    samples = np.concatenate([t[t["stamp"] - t["stamp"][0] > _TIME_DELAY_S] for t in tracks])
    samples = samples[samples["true_time"] > _TIME_EDGES_S[0]]
    is_reported, has_time = np.isfinite(samples["azimuth_rate"]), np.isfinite(samples["time"])
    # Where nothing steady is reported, the steadiest tenth gives an upper bound on the error.
    max_rate = max(_MAX_TRUE_RATE_PX_S, np.quantile(samples["true_rate"][is_reported], 0.1))
    is_steady = samples["true_rate"] <= max_rate
    cells = np.column_stack([samples["size"], samples["true_time"]])
    counts, reported_counts, time_counts = (
        np.histogramdd(cells[mask], (_SIZE_EDGES_PX, _TIME_EDGES_S))[0]
        for mask in (slice(None), is_reported, has_time)
    )
    # A cell with too few samples takes the best value among those of smaller size and longer time.
    time_table = np.where(counts >= _MIN_CELL_SAMPLE_COUNT, time_counts / counts.clip(1), 0)
    harder = np.maximum.accumulate(np.maximum.accumulate(time_table[:, ::-1], axis=1))[:, ::-1]
    time_table = np.where(counts >= _MIN_CELL_SAMPLE_COUNT, time_table, harder)
    rate_errors = [
        samples[name][is_reported & is_steady] for name in ("azimuth_rate", "elevation_rate")
    ]
    tables = {
        "report_probability": reported_counts.sum(axis=1) / counts.sum(axis=1).clip(1),
        "time_probability": time_table,
        "size_ratio": np.quantile(samples["size_ratio"][is_reported], _QUANTILE_LEVELS),
        "time_ratio": np.quantile(
            (samples["time"] / samples["true_time"])[has_time], _QUANTILE_LEVELS
        ),
        "rate_error": np.quantile(np.outer(np.concatenate(rate_errors), (-1, 1)), _QUANTILE_LEVELS),
    }
    return {"intruder_count": len(tracks), **{k: v.round(2).tolist() for k, v in tables.items()}}


class SensorModel:
    """Measures `count` intruders at once. `background` is 'horizon', 'land' or 'visible'.

    Each intruder has a fixed difficulty, so one that is missed stays missed until it has grown.
    'visible' is hypothetical: 'horizon' without the intruders that are missed at every size.
    """

    def __init__(self, background, count, rng):
        models, self._rng = json.loads(MODEL_PATH.read_text()), rng
        self._tables = models["horizon" if background == "visible" else background]
        max_difficulty = max(self._tables["report_probability"]) if background == "visible" else 1
        self._difficulties = max_difficulty * rng.random(count)
        self._size_ratios = self._map_errors("size_ratio", rng.standard_normal(count))
        self._errors = rng.standard_normal((3, count))
        self._log_sizes = np.log(_SIZE_EDGES_PX[1:] * _SIZE_EDGES_PX[:-1]) / 2
        times = (_TIME_EDGES_S[1:] + _TIME_EDGES_S[:-1]) / 2
        # From the last column's time to twice that, the probability falls to zero.
        table = np.pad(self._tables["time_probability"], ((0, 0), (0, 1)))
        self._interpolate_time = RegularGridInterpolator(
            (self._log_sizes, [*times, 2 * times[-1]]), table
        )

    def measure_intruders(self, sizes, expansion_rates, times_in_view, time_step):
        """Return which are reported, sizes in px, times in s or NaN, and rate errors in px/s."""
        decay = np.exp(-time_step / _ERROR_CORRELATION_TIME_S)
        noise = self._rng.standard_normal(self._errors.shape)
        self._errors = decay * self._errors + np.sqrt(1 - decay**2) * noise
        log_sizes, true_times = np.log(sizes), 1 / expansion_rates.clip(1e-3)
        probabilities = np.interp(log_sizes, self._log_sizes, self._tables["report_probability"], 0)
        is_reported = (self._difficulties < probabilities) & (times_in_view > _TRACK_DELAY_S)
        cells = [
            v.clip(g[0], g[-1])
            for v, g in zip((log_sizes, true_times), self._interpolate_time.grid, strict=True)
        ]
        has_time = self._difficulties < self._interpolate_time(np.column_stack(cells))
        times = true_times * self._map_errors("time_ratio", self._errors[0])
        times[~has_time | (times_in_view < _TIME_DELAY_S)] = np.nan
        return (
            is_reported,
            sizes * self._size_ratios,
            times,
            self._map_errors("rate_error", self._errors[1:]),
        )

    def _map_errors(self, name, standard_normals):
        return np.interp(ndtr(standard_normals), _QUANTILE_LEVELS, self._tables[name])
