"""The manual's sizing table follows from its assumptions."""

from pathlib import Path

BUSY_PER_HOUSEHOLD = 10 * 4 / 3600


def streams_for(busy):
    streams, blocked = 0, 1.0
    while True:
        streams += 1
        blocked = busy * blocked / (streams + busy * blocked)  # Erlang B
        if streams > busy and blocked / (1 - busy / streams * (1 - blocked)) < 0.01:
            return streams


def rows():
    for households in (10**power for power in range(1, 6)):
        yield f"| {households:,} | {streams_for(households * BUSY_PER_HOUSEHOLD):,} |"


def test_the_table_is_what_the_formula_gives():
    assert "\n".join(rows()) in (Path(__file__).parents[2] / "docs/scaling.md").read_text("utf-8")
