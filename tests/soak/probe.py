"""Asks `describe` until its input is closed, then prints how long each answer took.

A process of its own, so that it does not wait for the soak's clients.
"""

import json
import select
import socket
import sys
import time

from wyoming.event import Event, read_event, write_event

if __name__ == "__main__":
    waits_ms = []
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        asked_at = time.perf_counter()
        with (
            socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=60) as connection,
            connection.makefile("rwb") as stream,
        ):
            write_event(Event("describe"), stream)
            assert read_event(stream).type == "info"
        waits_ms.append(1000 * (time.perf_counter() - asked_at))
    print(json.dumps(waits_ms))
