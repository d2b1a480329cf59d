"""`cargo xtask bench vsphere`: imports a month of 3,000 simulated VMs from the simulator of vCenter."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

VMS, HOSTS = 3000, 60
MOST_SECONDS, MOST_MIB = 60, 1024


def main(plimsoll: str, simulator: str) -> None:
    dice = random.Random(1)
    vms = [
        {"Name": f"vm-{n}", "Host": n % HOSTS, "Vcpus": 4, "Mib": 8192, "Cores": [dice.random() for _ in range(331)]}
        for n in range(VMS)
    ]
    with (
        subprocess.Popen([simulator], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as vcenter,
        tempfile.TemporaryDirectory() as folder,
    ):
        assert vcenter.stdin and vcenter.stdout
        print(json.dumps({"Hosts": HOSTS, "Clusters": [{"Name": "big", "Vms": vms}]}), file=vcenter.stdin, flush=True)
        url, fingerprint = vcenter.stdout.readline().split()
        Path(folder, "password").write_text("p&ss<word")
        account = ["--user", "reader", "--password-file", "password", "--fingerprint", fingerprint]
        subprocess.run([plimsoll, "init", url, *account], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        importing = subprocess.Popen([plimsoll, "import", "cluster.toml", "-o", "trace.csv.gz"], cwd=folder)
        _, status, used = os.wait4(importing.pid, 0)
    seconds, mib = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    print(f"{seconds:.1f} s of CPU and {mib:.0f} MiB; the targets are {MOST_SECONDS} s and {MOST_MIB} MiB")
    sys.exit(status != 0 or seconds > MOST_SECONDS or mib > MOST_MIB)


main(sys.argv[1], sys.argv[2])
