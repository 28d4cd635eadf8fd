"""The measure of gaps, since the pipeline test that relies on it is only run by hand."""

import pytest

from tests.home_assistant.playback import BYTES_PER_S, HEADER_BYTES, Playback


@pytest.mark.parametrize(
    ("times", "lead_s"),
    [((5, 5.25, 6, 7), 0.75), ((5, 5.5, 7.25, 7.5), -0.25)],
    ids=["steady", "late third chunk"],
)
def test_the_lead_counts_from_the_first_audio(times, lead_s):
    playback = Playback()
    playback.add(bytes(HEADER_BYTES), at=0)
    assert not playback.started.is_set()
    for at in times:
        playback.add(bytes(BYTES_PER_S), at)
    assert (playback.started_at, playback.smallest_lead_s) == (5, lead_s)
