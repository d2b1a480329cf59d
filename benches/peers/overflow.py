"""The risk that a host overflows under the paper's model, in NumPy: all VMs and paths at once, in single precision."""

import json
import sys
import time

import numpy as np


def main() -> None:
    job = json.load(sys.stdin)
    vms = {key: np.array([vm[key] for vm in job["vms"]], dtype=np.float32) for key in job["vms"][0]}
    # One row for each VM, to broadcast over its paths. Emissions have a column for each of the four transitions.
    c, a, s, gamma = (vms[key] for key in ("c", "a", "s", "gamma"))
    last, active, cap = (vms[key][:, None] for key in ("last", "active", "cap"))
    shape, offset = (len(last), job["paths"]), np.float32(job["offset"])
    first_move = 4 * np.arange(len(last))[:, None]
    random = np.random.default_rng(job["seed"])

    def risk() -> float:
        state = random.random(shape, dtype=np.float32) < active
        y, over = last, np.zeros(job["paths"], dtype=bool)
        for t in job["times"]:
            switch = 1 / (1 + np.exp(gamma @ np.array([1, t, t * t], dtype=np.float32)))
            before = state
            state = before ^ (random.random(shape, dtype=np.float32) < np.where(before, switch[:, 1:], switch[:, :1]))
            move = first_move + 2 * before + state
            y = c.take(move) + a.take(move) * y + s.take(move) * random.standard_normal(shape, dtype=np.float32)
            y = np.clip(y, np.log(offset), np.log(cap + offset))
            over |= (np.exp(y) - offset).sum(axis=0) > job["capacity"]
        return float(over.mean())

    risk()
    risks, seconds = [], []
    for _ in range(job["repeats"]):
        began = time.process_time()
        risks.append(risk())
        seconds.append(time.process_time() - began)
    json.dump({"name": f"NumPy {np.__version__}", "seconds": seconds, "risks": risks}, sys.stdout)


if __name__ == "__main__":
    main()
