import asyncio

from wyoming_vibevoice.engines.lead_queue import PRESSED_LEAD_S, LeadQueue


async def test_the_pressed_go_at_once_and_the_others_one_a_turn_by_their_lead():
    queue, turns = LeadQueue(), [[]]

    async def go(lead_s):
        await queue.wait(lead_s)
        turns[-1].append(lead_s)

    just_pressed = PRESSED_LEAD_S + 1e-9  # by the next turn
    tasks = [
        asyncio.create_task(go(s)) for s in (300, 0, 100, just_pressed, 50, 0.1, 200, just_pressed)
    ]
    await asyncio.sleep(0)
    tasks[4].cancel()
    while not all(task.done() for task in tasks):
        turns.append([])
        await asyncio.sleep(0)
    assert list(filter(None, turns)) == [[0, 0.1], [just_pressed] * 2, [100], [200], [300]]
