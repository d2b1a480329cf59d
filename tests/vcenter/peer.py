"""Prints what pyvmomi reads of each VM's last day: its id, the end of a step, MHz, Ready in ms, and KiB."""

import datetime
import ssl
import sys

from pyVim.connect import Disconnect, SmartConnect
from pyVmomi import vim, vmodl

Collector = vmodl.query.PropertyCollector
COUNTERS = ["cpu.usagemhz.average", "cpu.ready.summation", "mem.consumed.average"]


def main(port: int, password: str) -> None:
    # The simulator is the test's own, on loopback, with a certificate that nobody vouches for.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    session = SmartConnect(host="127.0.0.1", port=port, user="reader", pwd=password, sslContext=unverified)
    content = session.RetrieveContent()
    keys = {f"{it.groupInfo.key}.{it.nameInfo.key}.{it.rollupType}": it.key for it in content.perfManager.perfCounter}
    metrics = [vim.PerformanceManager.MetricId(counterId=keys[name], instance="") for name in COUNTERS]
    end = session.CurrentTime()
    start = end - datetime.timedelta(hours=23)
    view = content.viewManager.CreateContainerView(content.rootFolder, [vim.VirtualMachine], True)
    for vm in view.view:
        spec = vim.PerformanceManager.QuerySpec(
            entity=vm, metricId=metrics, intervalId=300, startTime=start, endTime=end, format="csv"
        )
        asked = Collector.PropertySpec(type=vim.VirtualMachine, pathSet=["summary.config.instanceUuid"])
        wanted = Collector.FilterSpec(objectSet=[Collector.ObjectSpec(obj=vm)], propSet=[asked])
        uuid = content.propertyCollector.RetrieveContents([wanted])[0].propSet[0].val
        (found,) = content.perfManager.QueryPerf([spec])
        stamps = found.sampleInfoCSV.split(",")[1::2]
        for stamp, *values in zip(stamps, *(series.value.split(",") for series in found.value), strict=True):
            print(uuid, int(datetime.datetime.fromisoformat(stamp).timestamp()), *values)
    Disconnect(session)


main(int(sys.argv[1]), sys.argv[2])
