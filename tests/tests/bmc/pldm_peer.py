"""Finds an MCTP endpoint on a serial port as a BMC would, and reads its sensor. pymctp builds and parses every byte.

usage: pldm_peer.py TTY
"""

import sys
import time
from typing import Any

from pymctp.layers import mctp
from pymctp.layers.mctp import control, pldm
from pymctp.layers.mctp.pldm import type_2_platform_monitoring as platform
from pymctp_exerciser_serial import TTYSerialSocket

EID = 9


def ask(port: Any, kind: Any, request: Any, destination: int = EID) -> Any:
    packet = mctp.TransportHdr(dst=destination, src=8, tag=1, msg_type=kind) / request
    # pymctp drops a response whose first two bytes come apart, so ask again as any requester must.
    for _ in range(100):
        port.send(mctp.UartTransport(load=packet))
        for _ in range(20):
            time.sleep(0.05)
            if (frame := port.recv()) is not None:
                assert frame.fcs == mctp.UartTransport(load=frame.load.original).fcs
                if frame.load.payload.cmd_code == request.cmd_code:
                    assert frame.load.payload.completion_code == 0, frame.summary()
                    return frame.load.payload.payload
    raise TimeoutError(request.summary())


def main(tty: str) -> None:
    port = TTYSerialSocket(tty, dump_hex=False)

    def command(request: Any, destination: int = EID) -> Any:
        return ask(port, mctp.MsgTypes.CTRL, request.underlayer / request, destination)

    assert command(control.SetEndpointID(op=0, eid=EID), 0).eid_setting == EID
    print("eid", command(control.GetEndpointID()).eid)
    print("uuid", command(control.GetEndpointUUID()).uuid)
    print("types", command(control.GetMessageTypeSupport()).msg_type_list)
    print("enterprise", command(control.GetVendorDefinedMessageSupport()).vendor_id)

    header = pldm.PldmHdr(rq=True, pldm_type=2, cmd_code=0x11)
    sensor = ask(port, mctp.MsgTypes.PLDM, header / platform.GetSensorReadingPacket(sensorID=1))
    operation = platform.GetSensorReadingOperationalStateEnum(sensor.sensorOperationalState).name
    state = platform.GetSensorReadingPresentEnum(sensor.presentState).name
    print("sensor", operation, state, sensor.presentReading16)


if __name__ == "__main__":
    main(sys.argv[1])
