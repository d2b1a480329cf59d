"""Sets a wake over a sealed link, from docs/link.md and Python's own HMAC.

usage: sealed.py HOST:PORT KEY_FILE
"""

import hmac
import os
import socket
import struct
import sys
from pathlib import Path

from client import HELLO, SOME, cobs, crc32c, uncobs, varint

WAKE, DONE, WELCOME = 11, 2, 3
HOST, CONTROLLER = b"\0", b"\1"


def exchange(link: socket.socket, message: bytes) -> bytes:
    link.sendall(b"\0" + cobs(message + crc32c(message)) + b"\0")
    frame = b""
    while not (frame.strip(b"\0") and frame.endswith(b"\0")):
        frame += link.recv(1) or sys.exit("the controller hung up")
    return uncobs(frame.strip(b"\0"))[:-4]


def seal(key: bytes, sender: bytes, message: bytes, count: int) -> bytes:
    counted = message + struct.pack("<Q", count)
    return counted + hmac.digest(key, sender + counted, "sha256")[:16]


def main(address: str, key_file: str) -> None:
    host, port = address.split(":")
    link = socket.create_connection((host, int(port)))
    nonce = os.urandom(16)
    answer = exchange(link, b"\x7f" + nonce)
    key = hmac.digest(bytes.fromhex(Path(key_file).read_text()), b"plimsoll seal 1" + nonce + answer[1:17], "sha256")
    assert answer == seal(key, CONTROLLER, b"\xff" + answer[1:17], 1)

    for count, (body, kind) in enumerate([(varint(HELLO), WELCOME), (varint(WAKE) + SOME + varint(600), DONE)], 1):
        reply = exchange(link, seal(key, HOST, struct.pack("<BII", 1, 9, count) + body, count))
        assert reply == seal(key, CONTROLLER, reply[:-24], count + 1) and reply[9] == kind


if __name__ == "__main__":
    main(*sys.argv[1:])
