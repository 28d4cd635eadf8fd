"""Time the WebSocket of a server that is started with the given flags, such as --model DIR."""

import asyncio
import sys
import time

import aiohttp
import numpy as np
import psutil
from server_process import ServerProcess

SENTENCE = "The front door is locked and the kitchen lights are off. "
DEAF_CLIENTS = 8


async def hear(http: aiohttp.ClientSession, text: str, **parameters: object) -> tuple[list, dict]:
    """When each chunk came, in milliseconds after the text was sent; and the server's own times."""
    async with http.ws_connect("/stream", params=parameters) as socket:
        await socket.receive()
        asked_at, times = time.perf_counter(), []
        await socket.send_json({"action": "text", "text": text})
        await socket.send_json({"action": "end"})
        async for message in socket:
            if message.type == aiohttp.WSMsgType.BINARY:
                times.append(1000 * (time.perf_counter() - asked_at))
            elif (event := message.json())["type"] in ("done", "error"):
                return times, event
    raise SystemExit("the server hung up")


async def first_audio_ms(http: aiohttp.ClientSession) -> tuple[float, float]:
    """At the client, and how much of that came after the speech layer had it ready."""
    runs = [await hear(http, SENTENCE[:25] + "now.", fresh="true") for _ in range(15)]
    added = [times[0] - done["first_audio_ms"] for times, done in runs]
    return np.median([times[0] for times, _ in runs]), np.median(added)


async def interrupt_ms(http: aiohttp.ClientSession) -> float:
    """Until `done`, which is sent once the slot is free."""
    async with http.ws_connect("/stream", params={"text": 50 * SENTENCE}) as socket:
        while (await socket.receive()).type != aiohttp.WSMsgType.BINARY:
            pass
        asked_at = time.perf_counter()
        await socket.send_json({"action": "interrupt"})
        async for message in socket:
            if message.type == aiohttp.WSMsgType.TEXT and message.json()["type"] == "done":
                break
        return 1000 * (time.perf_counter() - asked_at)


async def measure(server: ServerProcess) -> None:
    process = psutil.Process(server.process.pid)
    async with aiohttp.ClientSession(server.http) as http:
        alone_ms, added_ms = await first_audio_ms(http)
        print(f"first audio {alone_ms:.0f} ms, of which the socket adds {added_ms:.1f} ms")
        times, _ = await hear(http, 4 * SENTENCE, fresh="true", lead_ms=200)
        print(f"paced: {np.std(np.diff(times)):.1f} ms of jitter in {len(times)} chunks")
        waits = [await interrupt_ms(http) for _ in range(10)]
        print(f"an interrupt is done in {np.median(waits):.1f} ms, at most {max(waits):.1f} ms")

        before, deaf = process.memory_info().rss, []
        for number in range(DEAF_CLIENTS):
            deaf.append(
                await http.ws_connect("/stream", params={"text": f"{number}. " + 500 * SENTENCE})
            )
            deaf[-1]._response.connection.transport.pause_reading()
        while await asyncio.to_thread(process.cpu_percent, 4) > 5:  # until their sockets are full
            pass
        grown_mb = (process.memory_info().rss - before) / 1e6
        print(f"{DEAF_CLIENTS} clients that never read: {grown_mb:.0f} MB more; ", end="")
        print(f"first audio {(await first_audio_ms(http))[0]:.0f} ms")
        for socket in deaf:
            socket._response.connection.transport.abort()


if __name__ == "__main__":
    with ServerProcess(["--engine=vibevoice", "--no-cache", *sys.argv[1:]]) as running:
        running.wait_until_ready()
        asyncio.run(measure(running))
