"""Where the next engine goes on, when one has given out between two boundaries."""

from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.speech.estimates import at_most_s, is_short
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.words.estimate import pause_after, reach_chars, surely_said

MAX_WORDS_BACK = 8  # repeated so as to begin with a sentence or a clause
_CAUTION = 1.2  # on the pace: to repeat a word is better than to lose one
_SLOWEST_PACE = 2.2  # another server may have been set to half speed


def resume_at(
    segment: Segment,
    place: int,
    pauses: Pauses,
    sound_s: float,
    length_ratio: float,
    *,
    flowing: bool,
) -> int:
    """`pauses` has the audio that was given from `place` on, of which `sound_s` was not silent."""
    estimated = _by_estimate(segment, place, pauses, length_ratio, flowing)
    return max(estimated, by_length(segment, place, sound_s)) if flowing else estimated


def by_length(segment: Segment, place: int, sound_s: float) -> int:
    """Past the sentences that even a slow speaker would have finished. It needs no pauses."""
    for end, sentence in segment.sentences(place):
        sound_s -= at_most_s(sentence)
        if sound_s < 0 or end == segment.chars:
            break
        place = end
    return place


def _by_estimate(
    segment: Segment, place: int, pauses: Pauses, length_ratio: float, flowing: bool
) -> int:
    pieces = segment.pieces(place, place + reach_chars(pauses))
    paces = [_CAUTION * max(1.0, length_ratio)]
    if not flowing:  # it would have told of a sentence's end
        end = next((n for n, piece in enumerate(pieces, 1) if piece.ends_sentence), None)
        pieces, paces = pieces[:end], [*paces, _SLOWEST_PACE]
    if not (words := [piece.text for piece in pieces]):
        return place
    said = surely_said(pauses, words, paces)
    near = range(said, max(-1, said - MAX_WORDS_BACK - 1), -1)
    count = next((n for n in near if not n or pieces[n - 1].ends_sentence), None)
    if count is None:
        # VibeVoice is unstable on a few words.
        enough = [n for n in near if not is_short("".join(words[n:]))] or [0]
        count = next((n for n in enough if pause_after(words[n - 1])), enough[0])
    return place + sum(map(len, words[:count]))
