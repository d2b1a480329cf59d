"""Loads a trace with pandas into the same shape as Plimsoll: times by VMs. It checks nothing and resamples nothing."""

import json
import resource
import sys
import time

import pandas as pd


def main() -> None:
    job = json.load(sys.stdin)
    began = time.process_time()
    table = pd.read_csv(job["path"], parse_dates=["time"])
    table = table.pivot(index="time", columns="vm", values="cores") if "vm" in table else table.set_index("time")
    cost = {"seconds": time.process_time() - began, "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}
    json.dump({"cost": cost, "samples": int(table.count().sum()), "cores": float(table.sum().sum())}, sys.stdout)


if __name__ == "__main__":
    main()
