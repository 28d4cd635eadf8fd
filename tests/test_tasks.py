import asyncio
import threading

from tests.support import until
from wyoming_vibevoice.tasks import SharedCalls, spawn


async def test_a_shared_answer_is_never_older_than_its_question():
    state, seen, go_on = ["old"], [], threading.Event()

    def look():
        seen.append(answer := state[0])
        go_on.wait()
        return answer

    calls = SharedCalls(look)
    early = [spawn(calls()) for _ in range(3)]
    await until(lambda: seen)
    state[0] = "new"
    late = [spawn(calls()) for _ in range(3)]
    await asyncio.sleep(0)
    go_on.set()
    assert await asyncio.gather(*early, *late) == ["old"] * 3 + ["new"] * 3
    assert seen == ["old", "new"]
