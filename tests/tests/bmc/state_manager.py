"""A mock of OpenBMC's phosphor-state-manager on the system bus, after its scheduled_host_transition.cpp.

usage: state_manager.py [HOST_STATE]

As there, the schedule holds one time and one transition, refuses a time that has passed, and on time requests the
stored transition and goes back to 0. Unlike there, CurrentHostState follows no request: the test sets it.
Each change is printed. It also serves one sensor, which stands for the host's CPU load.
"""

import sys
import time
from typing import Any

from jeepney import HeaderFields, MessageType, new_error, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

HOST = "xyz.openbmc_project.State.Host"
SCHEDULE = "xyz.openbmc_project.State.ScheduledHostTransition"
SENSOR = "xyz.openbmc_project.Sensor.Value"
PATHS = {
    HOST: "/xyz/openbmc_project/state/host0",
    SCHEDULE: "/xyz/openbmc_project/scheduled/host0",
    SENSOR: "/xyz/openbmc_project/sensors/utilization/CPU",
}

properties: dict[tuple[str, str], tuple[str, Any]] = {
    (HOST, "CurrentHostState"): ("s", f"{HOST}.HostState.{sys.argv[1] if sys.argv[1:] else 'Running'}"),
    (HOST, "RequestedHostTransition"): ("s", f"{HOST}.Transition.Off"),
    (SENSOR, "Value"): ("d", float("nan")),
    (SCHEDULE, "ScheduledTime"): ("t", 0),
    # As an earlier, timed shutdown leaves it.
    (SCHEDULE, "ScheduledTransition"): ("s", f"{HOST}.Transition.Off"),
}


def change(key: tuple[str, str], value: tuple[str, Any], by: str) -> None:
    properties[key] = value
    print(by, key[1], str(value[1]).split(".")[-1], flush=True)


def answer(call: Any) -> Any:
    key, fields = call.body[:2], call.header.fields
    if key not in properties or fields[HeaderFields.path] != PATHS[key[0]]:
        return new_error(call, "org.freedesktop.DBus.Error.UnknownProperty")
    if fields[HeaderFields.member] == "Get":
        return new_method_return(call, "v", (properties[key],))
    signature, value = call.body[2]
    if signature != properties[key][0]:
        return new_error(call, "org.freedesktop.DBus.Error.InvalidArgs")
    if signature == "t" and 0 < value < int(time.time()):
        return new_error(call, "xyz.openbmc_project.ScheduledTime.Error.InvalidTime")
    change(key, (signature, value), "set")
    return new_method_return(call)


def main() -> None:
    bus = open_dbus_connection("SYSTEM")
    for name in PATHS:
        bus.send_and_get_reply(message_bus.RequestName(name))
    print("ready", flush=True)
    while True:
        if 0 < properties[SCHEDULE, "ScheduledTime"][1] <= time.time():
            change((HOST, "RequestedHostTransition"), properties[SCHEDULE, "ScheduledTransition"], "timer")
            change((SCHEDULE, "ScheduledTime"), ("t", 0), "timer")
        try:
            message = bus.receive(timeout=0.2)
        except TimeoutError:
            continue
        if message.header.message_type == MessageType.method_call:
            bus.send(answer(message))


if __name__ == "__main__":
    main()
