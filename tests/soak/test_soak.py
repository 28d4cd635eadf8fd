"""A short soak, and proof that its ear can tell a wrong reply from a right one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.soak import tones
from tests.soak.run import _log_flaws
from tests.soak.server import INJECTED

ROOT = Path(__file__).parents[2]
SENTENCES = [["apple", "bread", "chair"], ["lemon", "light"]]


@pytest.mark.slow
def test_every_request_ends_well_or_is_told_why_not(tiny, piper_files, pytestconfig):
    flags = ["--replies=300", "--drills=3", "--patience-s=2", "--any-machine", f"--model={tiny}"]
    flags.append(f"--downloads={pytestconfig.cache.mkdir('downloads')}")
    done = subprocess.run(
        [sys.executable, "-m", "tests.soak", *flags],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "script/tools"},
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert (report["flaws"], done.returncode) == ([], 0)
    listeners = report["outcomes"]["listens"]
    assert listeners["whole"] > sum(listeners.values()) / 2
    struck = {name.split()[0] for name in report["faults"]}
    assert struck >= {"remote", "disk", "reloads"}
    assert struck & {"model", "piper"}


@pytest.mark.parametrize(
    ("said", "whole", "flaw"),
    [
        ("apple bread chair lemon light", True, None),
        ("apple bread apple bread chair lemon light", True, None),
        ("apple bread chair", False, None),
        ("apple bread chair", True, "it stops after 3 of 5 words"),
        ("apple chair lemon light", True, "word 1 is chair"),
        ("apple bread chair zebra lemon light", True, "word 3 is zebra"),
        ("lemon light", False, "word 0 is lemon"),
    ],
)
def test_a_cut_a_gap_or_another_replys_word_is_heard(said, whole, flaw):
    heard = tones.transcribe(tones.speech_for(said), tones.RATE)
    assert heard == said.split()
    found = tones.flaw_in(heard, SENTENCES, whole=whole)
    assert found.startswith(flaw) if flaw else found is None


def test_speech_may_start_again_in_mid_sentence_only_where_the_writer_paused():
    heard = ["apple", "bread", "chair", "bread", "chair", "lemon", "light"]
    assert tones.flaw_in(heard, SENTENCES, whole=True, lulls=[2])
    assert not tones.flaw_in(heard, SENTENCES, whole=True, lulls=[1])


def test_a_traceback_is_a_flaw_unless_it_ends_in_a_fault_of_the_soaks():
    def flaws(first, last):
        start = "Traceback (most recent call last):\n  File\n"
        return _log_flaws([f"{start}{first}\n\nDuring handling of it:\n\n{start}{last}\nINFO\n"])

    assert flaws("KeyError", INJECTED) == []
    assert flaws(INJECTED, "KeyError") == ["in the log, 1 times: KeyError"]


def test_two_replies_mixed_together_are_heard():
    mixed = tones.speech_for("apple bread chair") + tones.speech_for("zebra water uncle")
    noise = np.random.default_rng(1).normal(0, 0.1, len(mixed))
    for samples in (mixed, noise):
        assert tones.flaw_in(tones.transcribe(samples, tones.RATE), SENTENCES, whole=False)
