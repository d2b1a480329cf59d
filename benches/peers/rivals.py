"""`cargo xtask bench rivals SITE`: Plimsoll beside the real ProxLB and Proxmox's formula, under one scorer.

SITE is a folder with `balance.toml` and `trace.csv.gz`: eleven days of history, and then a week that is scored.
Moves take no time, and used memory is taken to be allocated memory.
"""

import csv
import gzip
import itertools
import logging
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from proxlb.models.calculations import Calculations
from proxlb.models.features import Features
from proxlb.models.groups import Groups
from proxlb.models.guests import Guests
from proxlb.models.nodes import Nodes
from proxlb.utils.config_parser import Config
from proxlb.utils.proxlb_data import ProxLbData

GIB = 1 << 30
DAY, HOUR = 288, 12
FIRST = 11 * DAY
Move = tuple[int, str, str]
"""The index of the sample after which it happens, the VM, and its new host."""


class Site:
    """A cluster file and its history."""

    def __init__(self, file: Path, trace: Path, stamps: list[str], loads: list[dict[str, float]]) -> None:
        self.file, self.trace, self.stamps, self.loads = file, trace, stamps, loads
        cluster = tomllib.loads(file.read_text())
        self.hosts, self.vms = cluster["host"], cluster["vm"]
        self.start = {vm["name"]: vm["host"] for vm in self.vms}

    def score(self, moves: Iterable[Move]) -> tuple[float, int, float]:
        """The percentage of demand that finds no core, the moves of the first day, and those of a later one."""
        due, where, made = defaultdict(list), dict(self.start), []
        for index, vm, host in moves:
            due[index].append((vm, host))
        demand = unmet = 0.0
        for index in range(FIRST + 1, len(self.loads)):
            for vm, host in due[index - 1]:
                made += [index] * (where[vm] != host)
                where[vm] = host
            sums: dict[str, float] = defaultdict(float)
            for vm, cores in self.loads[index].items():
                sums[where[vm]] += cores
            demand += sum(sums.values())
            unmet += sum(max(0, sums[host["name"]] - host["cores"]) for host in self.hosts)
        first = sum(index <= FIRST + DAY for index in made)
        return 100 * unmet / demand, first, (len(made) - first) / ((len(self.loads) - FIRST) / DAY - 1)

    def backtest(self, plimsoll: str, flags: str) -> list[Move]:
        with tempfile.NamedTemporaryFile("r") as placements:
            words = f"--from {self.stamps[FIRST]} --move-minutes 0 --placements {placements.name} {flags}".split()
            command = [plimsoll, "backtest", str(self.trace), "--cluster", str(self.file), *words]
            subprocess.run(command, check=True, capture_output=True)
            indices = {stamp: index for index, stamp in enumerate(self.stamps)}
            with open(placements.name) as rows:
                return [(indices[row["time"]], row["vm"], row["host"]) for row in csv.DictReader(rows)]

    def proxlb(self, method: str, balanciness: int) -> list[Move]:
        """Its own collectors and calculations, once an hour, on that hour's means."""
        settings = {"enable": True, "balance_types": ["vm"], "method": method, "balanciness": balanciness}
        config = Config(proxmox_api={"hosts": [], "user": "bench"}, balancing=settings)
        where, moves = dict(self.start), []
        for index in range(FIRST, len(self.loads), HOUR):
            hour = self.loads[index + 1 - HOUR : index + 1]
            api = Api(self.replies(where, {vm: sum(load[vm] for load in hour) / HOUR for vm in where}))
            nodes = Nodes.get_nodes(api, config)
            guests = Guests.get_guests(api, {}, {}, nodes, config)
            meta, groups = Features.validate_any_non_pve9_node(config, nodes), Groups.get_groups(guests, nodes)
            data = ProxLbData(meta=meta, nodes=nodes, guests=guests, pools={}, ha_rules={}, groups=groups)
            Features.validate_available_features(data)
            Calculations.set_node_assignments(data)
            Calculations.set_node_hot(data)
            Calculations.set_guest_hot(data)
            if Calculations.get_most_free_node(data, False):
                Calculations.validate_affinity_map(data)
                Calculations.relocate_guests_on_maintenance_nodes(data)
                Calculations.get_balanciness(data)
                Calculations.relocate_guests(data)
            for guest in data.guests.values():
                if guest.node_target != where[guest.name]:
                    where[guest.name] = guest.node_target
                    moves.append((index, guest.name, guest.node_target))
        return moves

    def replies(self, where: dict[str, str], cores: dict[str, float]) -> dict[str, Any]:
        """What Proxmox's API would say, by path."""
        replies: dict[str, Any] = {"nodes": []}
        for host in self.hosts:
            node, guests = host["name"], []
            for number, vm in enumerate(self.vms):
                if where[vm["name"]] == node:
                    size = max(1, round(vm["memory_gib"])) * GIB
                    sizes = {"cpus": vm["vcpus"], "mem": size, "maxmem": size, "disk": 0, "maxdisk": GIB}
                    guests.append({"vmid": number, "name": vm["name"], "status": "running", **sizes})
                    replies[f"nodes/{node}/qemu/{number}/rrddata"] = [{"cpu": cores[vm["name"]] / vm["vcpus"]}]
                    replies[f"nodes/{node}/qemu/{number}/config"] = {}
            busy = min(1, sum(cores[guest["name"]] for guest in guests) / host["cores"])
            used = {"cpu": busy, "mem": sum(guest["mem"] for guest in guests), "disk": GIB}
            built = {"maxcpu": host["cores"], "maxmem": host["memory_gib"] * GIB, "maxdisk": 100 * GIB}
            replies["nodes"].append({"node": node, "status": "online", **used, **built})
            replies[f"nodes/{node}/qemu"], replies[f"nodes/{node}/version"] = guests, {"version": "9.0.3"}
        return replies


class Api:
    """Stands in for proxmoxer's client, so that no socket is opened."""

    def __init__(self, replies: dict[str, Any], path: str = "") -> None:
        self._replies, self._path = replies, path

    def __getattr__(self, part: object) -> "Api":
        return Api(self._replies, f"{self._path}/{part}".lstrip("/"))

    __call__ = __getattr__

    def get(self, **_: object) -> Any:
        return self._replies.get(self._path, [])


def history(trace: Path) -> tuple[list[str], list[dict[str, float]]]:
    """A gap counts as the sample before it."""
    samples: dict[str, dict[str, float]] = defaultdict(dict)
    with gzip.open(trace, "rt") as rows:
        for row in csv.DictReader(rows):
            samples[row["time"]][row["vm"]] = float(row["cores"])
    idle = dict.fromkeys(itertools.chain.from_iterable(samples.values()), 0.0)
    stamps = sorted(samples)
    return stamps, list(itertools.accumulate((samples[it] for it in stamps), dict.__or__, initial=idle))[1:]


def crowded(site: Site) -> str:
    """The cluster file with the VMs filling host after host to nine tenths of its memory, as after adding hosts."""
    free, homes = {host["name"]: 0.9 * host["memory_gib"] for host in site.hosts}, []
    for vm in site.vms:
        homes.append(next(host for host, gib in free.items() if gib >= vm["memory_gib"]))
        free[homes[-1]] -= vm["memory_gib"]
    return re.sub(r'(?m)^host = ".*"', lambda _: f'host = "{homes.pop(0)}"', site.file.read_text())


def compare(plimsoll: str, site: Site) -> None:
    def show(name: str, score: tuple[float, int, float]) -> None:
        print(f"| {name} | {score[0]:.4f} % | {score[1]}, then {score[2]:.1f} |", flush=True)

    print("| | Unmet demand | Moves on day 1, then a day |\n|---|---|---|")
    show("Left alone", site.score([]))
    show("Plimsoll", site.score(site.backtest(plimsoll, "--policy risk")))
    proxlb = {
        f"ProxLB by {method}, balanciness {balanciness}": site.score(site.proxlb(method, balanciness))
        for method, balanciness in [("memory", 10), ("memory", 3), ("cpu", 10), ("cpu", 30), ("cpu", 50)]
    }
    proxmox = {
        f"Proxmox's formula, threshold {threshold}, margin {margin}": site.score(
            site.backtest(plimsoll, f"--policy proxmox --proxmox-threshold {threshold} --proxmox-margin {margin}")
        )
        for threshold, margin in [(0.3, 0.1), *itertools.product([0.1, 0.05, 0.02], [0.05, 0.01])]
    }
    for scores in (proxlb, proxmox):
        for at, (name, score) in enumerate(scores.items()):
            notes = ["its defaults"] * (at == 0) + ["its best"] * (score == min(scores.values()))
            show(f"{name} ({' and '.join(notes)})" if notes else name, score)


def main(plimsoll: str, folder: Path) -> None:
    logging.disable(logging.CRITICAL)
    # ProxLB rests before each request.
    time.sleep = lambda _: None
    trace = folder / "trace.csv.gz"
    past = history(trace)
    site = Site(folder / "balance.toml", trace, *past)
    print("The VMs start spread by memory.\n")
    compare(plimsoll, site)
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(crowded(site))
        file.flush()
        print("\nThey start crowded on the first hosts.\n")
        compare(plimsoll, Site(Path(file.name), trace, *past))


main(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "../shared/bench/site"))
