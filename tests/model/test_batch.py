"""Streams that share steps, with exact shapes and with the fixed ones that a GPU captures."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from goldens import signal_to_error_db
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded_graph import recorded_capture
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.model.support import noise
from tests.support import local_settings
from wyoming_vibevoice.errors import ModelError, SpeechError
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.loading.checkpoint import Checkpoint
from wyoming_vibevoice.model.loading.voice import VoicePrefix
from wyoming_vibevoice.model.network.sampler import sample
from wyoming_vibevoice.model.network.solvers import Sampling, fewer_steps, plan
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime import warmup
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.scheduler import DECODED_TOGETHER

SAMPLINGS = st.builds(
    Sampling, st.integers(1, 7), st.sampled_from([0, 1.5, 3]), st.sampled_from(["ode", "sde"])
)
# For each frame: its sampling, the length of its window, and whether it first sits a step out.
SCRIPTS = st.lists(st.tuples(SAMPLINGS, st.integers(0, 5), st.booleans()), min_size=1, max_size=10)
PLAIN = [(Sampling(5, 1.5, "ode"), 5, False)] * 3


@pytest.fixture(scope="module")
def voices(model, tiny):
    return [model.read_voice(path) for path in sorted((tiny / "voices").iterdir())]


@pytest.fixture(scope="module", params=["float32", "fixed shapes", "int8", "int4"])
def batch(request, model, tiny):
    if request.param.startswith("int"):
        return LoadedModel(tiny, local_settings(tiny, precision=request.param)).batch
    return Batch(model.network, 4, 512, recorded_capture if "fixed" in request.param else None)


def speak(batch, voices, scripts, capturing=False):
    """Follow each numbered script in the slot of its place in the dict."""
    generations = {
        i: Generation(slot, voices[i], Noise(batch.config, i)) for slot, i in enumerate(scripts)
    }
    audio, rested = {i: [] for i in scripts}, set()
    while going := {i: g for i, g in generations.items() if g.frames < len(scripts[i])}:
        resting = {i for i, g in going.items() if scripts[i][g.frames][2]} - rested
        stepping, rested = {i: g for i, g in going.items() if i not in resting}, resting
        for i, generation in stepping.items():
            sampling, tokens, _ = scripts[i][generation.frames]
            start = 100 * i + generation.tokens
            generation.order_frame(
                range(start, start + (tokens or not generation.frames)), sampling
            )
        if stepping:
            batch.make(list(stepping.values()))
            for i, frames in zip(stepping, batch.fetch(list(stepping.values())), strict=True):
                audio[i].extend(frames)
        while capturing and batch.capture_next():
            pass
    return audio


@given(st.lists(SCRIPTS, min_size=2, max_size=4))
@settings(max_examples=12)
def test_a_streams_audio_does_not_depend_on_its_batch_mates(model, batch, voices, scripts):
    together = speak(batch, voices, dict(enumerate(scripts)), capturing=True)
    for i, script in enumerate(scripts):
        alone = speak(model.batch if batch.fixed_shapes else batch, voices, {i: script})
        assert signal_to_error_db(alone[i], together[i]) > 80


def test_a_stream_of_nan_spoils_neither_its_mates_nor_its_slot(batch, voices):
    nan = batch._backend.array(np.full((3, 2, 2, 300, 64), np.nan, np.float32))
    broken = dataclasses.replace(voices[0], upper=nan)
    wanted = speak(batch, voices, {1: PLAIN, 2: PLAIN})
    beside = speak(batch, [broken, *voices[1:]], {0: PLAIN, 2: PLAIN})
    assert np.isnan(beside[0]).all()
    assert signal_to_error_db(wanted[2], beside[2]) > 80
    np.testing.assert_array_equal(speak(batch, voices, {1: PLAIN, 2: PLAIN})[1], wanted[1])


def test_speaking_leaves_the_voice_as_it_was_and_a_seed_decides_the_take(model, ada):
    before = ada.upper.clone(), ada.negative_condition.clone()
    first = np.concatenate(list(model.speak_raw("Okay then.", ada, 1)))
    assert all(map(torch.equal, before, (ada.upper, ada.negative_condition)))
    assert np.array_equal(first, np.concatenate(list(model.speak_raw("Okay then.", ada, 1))))
    assert not np.array_equal(first[:100], next(model.speak_raw("Okay then.", ada, 2))[:100])


class OnlyMeta(TorchDispatchMode):
    """Refuses a tensor of the CPU even where torch would copy it over, as it does an index."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        assert all(tensor.is_meta for tensor in tensors), f"{operation} has a tensor of the CPU"
        return operation(*args, **kwargs or {})


def meta_capture(work):
    with OnlyMeta():
        return work(), lambda: None


def test_the_captured_stages_ask_the_device_nothing_and_keep_to_it(model, ada, tiny, caplog):
    """torch's meta device has no values to give, so a wait for one fails without a GPU."""
    backend = TorchBackend(torch.device("meta"), "bfloat16")
    network = Network(model.network.config, Checkpoint(tiny / "model.safetensors"), backend)
    batch = Batch(network, 2, 512, meta_capture)
    voice = VoicePrefix(*(tensor.to("meta") for tensor in vars(ada).values()))
    generation = Generation(1, voice, Noise(batch.config, 0))
    for window in ([1, 2, 3], [], [4]):
        generation.order_frame(window, model.sampling)
        batch.make([generation])
    with pytest.raises(NotImplementedError, match="copy out of meta"):
        batch.fetch([generation])  # the one wait
    while batch.capture_next():
        pass
    assert (len(batch.graphs), caplog.messages) == (4, [])  # with and without text, sample, decode


@pytest.mark.parametrize("work", [lambda x: x.sum().item(), lambda x: x[torch.tensor([0])]])
def test_the_meta_device_refuses_a_wait_and_a_stray_tensor(work):
    x = torch.ones(1, device="meta")
    with pytest.raises((RuntimeError, AssertionError), match=r"meta|of the CPU"):
        meta_capture(lambda: work(x))


@pytest.fixture(scope="module")
def warm(model, voices):
    return warmup.ready_batch(model.network, 4, model.sampling, recorded_capture, voices[0])


@pytest.mark.slow
def test_the_warm_up_captures_all_that_usual_replies_need(model, warm, voices):
    reduced = dataclasses.replace(model.sampling, steps=fewer_steps(model.sampling.steps))
    for count in range(1, 5):
        for readers in range(count + 1):
            second = [[(reduced, 5 * (i < readers), False)] for i in range(count)]
            speak(warm, voices, {i: PLAIN[:1] + frame for i, frame in enumerate(second)})
        together = [Generation(i, voices[i], Noise(warm.config, i)) for i in range(count)]
        while count * together[0].held < DECODED_TOGETHER:
            for generation in together:
                generation.order_frame([] if generation.frames else [1], model.sampling)
            warm.make(together)
        warm.fetch(together)
    assert len(warm.graphs) > 0
    assert not warm.capture_next()


def test_an_unknown_shape_runs_eagerly_and_is_captured_only_when_asked(warm, voices):
    captured, rare = len(warm.graphs), {0: [(Sampling(9, 1.5, "ode"), 5, False)] * 2}
    eager = speak(warm, voices, rare)[0]
    assert len(warm.graphs) == captured
    assert (warm.capture_next(), warm.capture_next()) == (True, False)
    assert len(warm.graphs) == captured + 1
    assert signal_to_error_db(eager, speak(warm, voices, rare)[0]) > 80


def test_a_stream_that_reads_text_does_not_make_all_others_read(warm):
    assert [warm.reader_buckets(n) for n in (1, 2, 256)] == [[0, 1], [0, 1, 2], [0, 64, 256]]


def test_only_a_real_voice_can_fail_the_load(model, voices, monkeypatch):
    monkeypatch.setattr(model.network, "latent_scale", torch.tensor(np.nan))
    assert len(warmup.ready_batch(model.network, 1, model.sampling, recorded_capture, None).graphs)
    with pytest.raises(SpeechError, match="not numbers"):
        warmup.ready_batch(model.network, 1, model.sampling, None, voices[0])


def test_rescaled_guidance_keeps_the_level_that_strong_guidance_would_raise(model):
    conditions = torch.from_numpy(3 * noise(8, 2, model.network.config.upper.width))
    plans = torch.from_numpy(plan(1, "ode")).expand(8, -1, -1)  # whose result is the prediction

    def level(*guidance):
        guidances = torch.tensor([guidance] * 8)
        return sample(model.network.head, conditions, plans, torch.zeros(8, 2, 64), guidances).std(
            1
        )

    unguided, strong = level(1.0, 0.0), level(4.5, 0.0)
    assert (strong > 2 * unguided).all()
    torch.testing.assert_close(level(4.5, 0.75), 0.75 * unguided + 0.25 * strong)


def refusing_capture(work):
    raise RuntimeError("operation not permitted when stream is capturing")


def stale_capture(work):
    return work(), lambda: None


@pytest.mark.parametrize(
    ("capture", "cause"),
    [(refusing_capture, "capturing one failed: RuntimeError"), (stale_capture, "audio differs")],
)
def test_bad_graphs_are_given_up_with_one_warning(model, voices, caplog, capture, cause):
    batch = warmup.ready_batch(model.network, 2, model.sampling, capture, voices[0])
    got, wanted = (speak(b, voices, {0: PLAIN})[0] for b in (batch, model.batch))
    assert signal_to_error_db(wanted, got) > 80
    [warning] = caplog.messages
    assert cause in warning


@pytest.mark.parametrize("work", [lambda x: x.sum().item(), lambda x: x + torch.tensor([1.0])])
def test_the_recording_refuses_what_a_graph_would(work):
    x = torch.ones(1)
    with pytest.raises(RuntimeError, match="not permitted"), torch.inference_mode():
        recorded_capture(lambda: work(x))


def test_too_little_memory_at_start_means_fewer_slots(model, voices, monkeypatch, caplog):
    def limited(network, size, *rest):
        if size > room:
            raise torch.OutOfMemoryError
        return Batch(network, size, *rest)

    monkeypatch.setattr(warmup, "Batch", limited)
    room = 3
    assert warmup.ready_batch(model.network, 8, model.sampling, None, voices[0]).size == 3
    assert "memory for 3 replies at once, not 8" in caplog.text
    room = 0
    with pytest.raises(ModelError, match="too little memory left for even one reply"):
        warmup.ready_batch(model.network, 8, model.sampling, None, voices[0])


def test_no_memory_for_a_graph_means_fewer_slots_at_start_and_eager_shapes_later(model, voices):
    failures = [torch.OutOfMemoryError()]

    def capture(work):
        if failures:
            raise failures.pop()
        return recorded_capture(work)

    batch = warmup.ready_batch(model.network, 2, model.sampling, capture, voices[0])
    captured, rare = len(batch.graphs), {0: [(Sampling(9, 1.5, "ode"), 5, False)] * 2}
    failures.append(torch.OutOfMemoryError())
    got, wanted = (speak(b, voices, rare)[0] for b in (batch, model.batch))
    assert signal_to_error_db(wanted, got) > 80
    assert batch.capture_next()
    assert (batch.size, len(batch.graphs), failures) == (1, captured, [])
    assert captured


@pytest.mark.slow
def test_the_gpu_checks_pass_on_a_cpu_without_a_network():
    tools = Path(__file__).parents[2] / "script" / "tools"
    flags = ["--device=cpu", "--precision=float32", "--sizes=tiny", "--streams=2"]
    command = [sys.executable, "-X", "importtime", tools / "check_gpu.py", *flags]
    checked = subprocess.run(command, capture_output=True, text=True, check=True)
    assert checked.stdout.count("\nok ") == 7
    assert "2 stream(s): first frame" in checked.stdout
    assert "huggingface_hub" not in checked.stderr
