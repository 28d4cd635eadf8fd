import math

import numpy as np
import pytest
from speaking_standin import FLOOR_RMS, Habits, SpeakingStandIn

from tests.support import FRAME

TEXT = "The door is locked. It is 5 degrees."
SPOKEN = "The door is locked. It is five degrees."


@pytest.fixture
def standin(tiny, piper_files, pytestconfig):
    cache = pytestconfig.cache.mkdir("speech")
    with SpeakingStandIn(tiny, piper_files[-1], cache=cache).installed() as standin:
        yield standin


def test_the_model_says_what_is_expected_and_ends_by_its_own_signal(standin, model, ada):
    standin.expect(TEXT, Habits(lead_s=0.3, end_frames=-1))
    samples = np.concatenate(list(model.speak_raw(SPOKEN, ada, 1)))
    [take] = standin.takes
    assert take.sentences == ["The door is locked.", "It is five degrees."]
    assert len(samples) == FRAME * (math.ceil(take.words.stop / FRAME) - 1)
    assert samples[:7200].std() == pytest.approx(FLOOR_RMS, rel=0.1)
    assert 20 * math.log10(samples[7200:].std()) == pytest.approx(-25, abs=1)
    assert (samples - take.sound[: len(samples)]).std() == pytest.approx(FLOOR_RMS, rel=0.1)


def test_other_text_keeps_the_noise_of_the_stand_in(standin, model, ada):
    standin.expect(TEXT)
    assert next(model.speak_raw("Good morning.", ada, 1)).std() > 10 * FLOOR_RMS
    assert not standin.takes
