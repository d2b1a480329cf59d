"""The next sample's median and 95th percentile from two untuned LightGBM models, each trained on the whole fleet."""

import json
import sys
import time

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

HOUR, DAY = 12, 288
SETTINGS = {"objective": "quantile", "num_leaves": 63, "min_data_in_leaf": 40, "verbose": -1, "num_threads": 1}
TREES = 200


def features(loads: NDArray[np.float64], at: NDArray[np.int64]) -> NDArray[np.float32]:
    """One row for each of the times `at` and each VM. `loads` has a column for each VM, and three days before `at`."""
    now, frame = loads[at], pd.DataFrame(loads)
    earlier = [loads[at - lag] for lag in (1, 2, 3, 5, HOUR - 1, 2 * HOUR - 1, DAY - 1)]
    columns = [now, *(load - now for load in earlier)]
    # How the load changed into the next sample's place in each cycle.
    columns += [loads[at + 1 - cycle] - loads[at - cycle] for cycle in (3, 6, HOUR, 2 * HOUR, DAY, 2 * DAY)]
    for width in (6, 3 * HOUR, DAY):
        window = frame.rolling(width, min_periods=1)
        columns += [summary.to_numpy()[at] - now for summary in (window.mean(), window.max(), window.min())]
        columns.append(frame.diff().abs().rolling(width, min_periods=1).mean().to_numpy()[at])
    usual = [
        frame.rolling(HOUR, min_periods=1).median().to_numpy()[at],
        np.mean([loads[at + 1 - HOUR * hours] for hours in range(1, 25)], axis=0),
        np.median([loads[at + 1 - DAY * days] for days in (1, 2, 3)], axis=0),
    ]
    columns += [load - now for load in usual]
    fleet = loads.sum(axis=1)
    for common in (at % DAY, at % HOUR, fleet[at] - fleet[at - 1]):
        columns.append(np.broadcast_to(common[:, None], now.shape))
    return np.stack(columns, axis=-1).reshape(-1, len(columns)).astype(np.float32)


def main() -> None:
    job = json.load(sys.stdin)
    loads, asked = np.array(job["loads"], dtype=np.float64).T, np.array(job["asked"])
    # A large fleet has rows enough in every second sample.
    training = np.arange(3 * DAY, job["from"] - 1, 2 if loads.shape[1] > 150 else 1)

    began = time.process_time()
    rows, changes = features(loads, training), (loads[training + 1] - loads[training]).ravel()
    models = [
        lightgbm.train(SETTINGS | {"alpha": share}, lightgbm.Dataset(rows, changes), TREES) for share in (0.5, 0.95)
    ]
    fitted = time.process_time()
    rows = features(loads, asked)
    p50, p95 = (loads[asked] + np.reshape(model.predict(rows, num_threads=1), (len(asked), -1)) for model in models)
    done = time.process_time()

    answer = {
        "name": f"LightGBM {lightgbm.__version__}",
        "p50": p50.T.tolist(),
        "p95": p95.T.tolist(),
        "fit_seconds": fitted - began,
        "forecast_seconds": done - fitted,
        "bytes": sum(len(model.model_to_string()) for model in models),
    }
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
