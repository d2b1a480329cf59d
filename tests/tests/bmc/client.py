"""A host's end of the link, from docs/link.md and with none of Plimsoll's code.

usage: client.py SOCKET TRACE MODELS CORES VCPUS HORIZON

Prints the corrected and the raw risk at the trace's last step. The trace has the columns time, vm and cores.
"""

import csv
import json
import random
import socket
import struct
import sys
from collections import defaultdict
from datetime import datetime
from typing import Any

HELLO, ANSWER, CONFIGURE, INSTALL, SAMPLES, COMMIT = 0, 2, 4, 5, 9, 10
NONE, SOME = b"\0", b"\1"


def varint(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def flat(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, list) else [value]


def floats(*values: Any) -> bytes:
    return b"".join(struct.pack("<f", value) for value in flat(list(values)))


def crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return struct.pack("<I", crc ^ 0xFFFFFFFF)


def fnv1a(text: str) -> int:
    key = 0xCBF29CE484222325
    for byte in text.encode():
        key = (key ^ byte) * 0x100000001B3 % 2**64
    return key


def cobs(data: bytes) -> bytes:
    out = b""
    for run in data.split(b"\0"):
        while len(run) >= 254:
            out, run = out + b"\xff" + run[:254], run[254:]
        out += bytes([len(run) + 1]) + run
    return out


def uncobs(data: bytes) -> bytes:
    out = b""
    while data:
        code = data[0]
        out, data = out + data[1:code], data[code:]
        out += b"\0" if data and code < 255 else b""
    return out


class Link:
    def __init__(self, path: str) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(120)
        connection.connect(path)
        self.stream, self.epoch, self.sequence = connection.makefile("rwb"), random.randrange(1, 2**32), 0

    def ask(self, request: int, fields: bytes = b"") -> bytes:
        self.sequence += 1
        message = struct.pack("<BII", 1, self.epoch, self.sequence) + varint(request) + fields
        self.stream.write(b"\0" + cobs(message + crc32c(message)) + b"\0")
        self.stream.flush()
        frame = b""
        while (byte := self.stream.read(1)) != b"\0" or not frame:
            assert byte, "the controller hung up"
            frame += byte.strip(b"\0")
        reply = uncobs(frame)
        assert reply[-4:] == crc32c(reply[:-4]) and reply[:9] == b"\x81" + message[1:9]
        assert reply[9] > 1, f"request {request} was refused: {reply[9:-4].hex()}"
        return reply[9:-4]


def model_bytes(model: dict[str, Any]) -> bytes:
    out = bytes([model["states"]]) + floats(model["offset"], model["cap"], model["level_rate"])
    out += bytes([["normal", "heavy"].index(model["noise"]), model["adaptive"]]) + floats(model["emissions"])
    [(kind, rhythm)] = model["rhythm"].items()
    out += varint(["constant", "quadratic", "learned"].index(kind))
    if kind != "learned":
        return out + floats(rhythm)
    factors = flat([rhythm["up"], rhythm["down"]])
    return out + floats(rhythm["odds"], rhythm["threshold"]) + struct.pack(f"{len(factors)}b", *factors)


def main(path: str, trace: str, models_file: str, cores: float, vcpus: int, horizon: int) -> None:
    with open(models_file) as file:
        models = json.load(file)
    step, ids = models["step_seconds"], list(models["vms"])
    history: dict[int, list[bytes]] = defaultdict(list)
    with open(trace) as file:
        for row in csv.DictReader(file):
            slot = int(datetime.fromisoformat(row["time"]).timestamp()) // step
            history[slot].append(varint(ids.index(row["vm"])) + SOME + floats(float(row["cores"])) + NONE + NONE)

    link = Link(path)
    link.ask(HELLO)
    link.ask(CONFIGURE, floats(cores, 0.05) + varint(0) + bytes([horizon]) + varint(1024, 1, 24, 900))
    new_filter = NONE + floats(0, 0, 0, 0, [1, 0, 0, 0]) + varint(65535, 65535, 0, 0)
    new_filter += floats(0, [0] * 4, [0, 0, 1] * 3)
    for index, vm in enumerate(ids):
        model = model_bytes(models["vms"][vm]["model"])
        link.ask(INSTALL, varint(index, fnv1a(vm), vcpus, 0) + b"\0" + model + new_filter + NONE + NONE)

    last = max(history)
    for slot, samples in sorted(history.items()):
        moment = varint(slot, step, 0)
        for first in range(0, len(samples), 8):
            page = samples[first : first + 8]
            link.ask(SAMPLES, moment + varint(len(page)) + b"".join(page))
        if slot >= last - 1344 * horizon:
            assess = (last - slot) % horizon == 0
            link.ask(COMMIT, moment + varint(len(ids)) + bytes([assess]))
            while assess and (answer := link.ask(ANSWER)) == b"\5\0":
                pass
    assert answer[:2] == b"\5\1", f"the risk is not known: {answer.hex()}"
    corrected, raw, _error, _alert = struct.unpack("<fff?", answer[2 + len(varint(last)) :])
    print(f"{corrected:.5f},{raw:.5f}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], float(sys.argv[4]), int(sys.argv[5]), int(sys.argv[6]))
