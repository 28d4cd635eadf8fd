import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wyoming.event import Event, write_event

from tests.support import cut
from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.events import EventParser, encode_event

events = st.builds(
    Event,
    st.sampled_from(["audio-chunk", "describe"]),
    st.dictionaries(st.sampled_from("ab"), st.integers() | st.sampled_from(["é\n", None])),
    st.none() | st.binary(min_size=1),
)


def parsed(*parts):
    parser, found = EventParser(1000), []
    for part in parts:
        parser.feed(part)
        found += iter(parser.next, None)
    return found, parser.mid_message


@given(st.lists(events, min_size=1, max_size=4), st.lists(st.integers(0, 999), max_size=9))
def test_events_are_the_packages_own_however_they_are_cut(sent, places):
    theirs = io.BytesIO()
    for event in sent:
        write_event(event, theirs)
    data = b"".join(map(encode_event, sent))
    assert data == theirs.getvalue()
    assert parsed(*cut(data, places)) == (sent, False)
    assert parsed(*cut(data[:-1], places)) == (sent[:-1], True)


@given(st.lists(st.tuples(st.integers(1, 2), st.binary(max_size=2)), max_size=9), st.data())
def test_chunks_that_repeat_a_header_keep_their_own_data_and_payload(chunks, data):
    sent = [Event("audio-chunk", {"rate": rate}, audio or None) for rate, audio in chunks]
    places = data.draw(st.lists(st.integers(0, 999), max_size=9))
    found, _ = parsed(*cut(b"".join(map(encode_event, sent)), places))
    assert found == sent
    assert len({id(event.data) for event in found}) == len(found)


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"\n", RequestError),
        (b"\xff\n", RequestError),
        (b"[" * 999 + b"\n", RequestError),
        (b'{"type": 7}\n', RequestError),
        (b'{"type": "a", "data": []}\n', RequestError),
        (b'{"type": "a", "data_length": 2}\n[]', RequestError),
        (b'{"type": "a", "payload_length": 1.5}\n', RequestError),
        (b'{"type": "a", "payload_length": 999}\n', LimitError),
        (b"x" * 1001, LimitError),
    ],
    ids=lambda value: repr(value)[:45],
)
def test_bad_input_is_refused_without_waiting_for_more(data, error):
    with pytest.raises(error):
        parsed(data)
