"""Each stage is fed what Microsoft's implementation fed it, so a failure names the stage."""

import numpy as np
import pytest
import torch
from goldens import LIMITS, goldens, signal_to_error_db

from tests.support import FRAME, local_settings
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.network.sampler import sample
from wyoming_vibevoice.model.network.solvers import Sampling, plan
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.reference import reference_loop
from wyoming_vibevoice.model.runtime.slots import KEPT_LATENTS

pytestmark = pytest.mark.parametrize("golden", goldens("tiny"), ids=lambda golden: golden.file)


def tensors(golden):
    return {name: torch.from_numpy(array) for name, array in golden.arrays().items()}


def start(model, tiny, golden):
    voice = model.read_voice(tiny / "voices" / f"{golden.voice}.pt")
    generation = Generation(0, voice, Noise(model.network.config, golden.seed))
    return (
        Batch(model.network, 1, 512),
        generation,
        Sampling(golden.steps, golden.cfg, golden.solver),
    )


def whole_loop(model, tiny, golden):
    batch, generation, sampling = start(model, tiny, golden)
    tokens = model.tokenizer(golden.text + "\n")
    return np.concatenate(list(reference_loop(batch, generation, tokens, sampling)))


def test_tokens(model, golden):
    assert model.tokenizer(golden.text + "\n") == golden.arrays()["token_ids"].tolist()


def test_stacks_and_end_of_speech(model, tiny, golden):
    recorded, (batch, generation, sampling) = tensors(golden), start(model, tiny, golden)
    tokens = recorded["token_ids"].tolist()
    for frame in range(golden.frames + 1):
        generation.order_frame([] if frame % 6 else tokens[frame // 6 * 5 :][:5], sampling)
        batch.make([generation])
        batch.fetch([])
        assert generation.ended == (frame == golden.frames)
        if not generation.ended:
            positive, negative = batch.slots.conditions[0]
            assert signal_to_error_db(recorded["cond"][frame], positive) > 90
            assert signal_to_error_db(recorded["neg_cond"][frame], negative) > 90
            batch.slots.latents[0, frame % KEPT_LATENTS] = recorded["latent"][frame]


def test_end_of_speech_classifier(model, golden):
    recorded = tensors(golden)
    # A frame's logit comes from the next frame's condition, unless text was read in between.
    frames = [frame for frame in range(golden.frames - 1) if (frame + 1) % 6]
    logits = model.network.end_logits(recorded["cond"][1:][frames])
    assert signal_to_error_db(recorded["eos_logit"][frames], logits) > 80


def test_sampler(model, golden):
    recorded = tensors(golden)
    latents = sample(
        model.network.head,
        torch.stack([recorded["cond"], recorded["neg_cond"]], dim=1),
        torch.from_numpy(plan(golden.steps, golden.solver)).expand(golden.frames, -1, -1),
        recorded["noise"],
        torch.tensor([[golden.cfg, 0.0]] * golden.frames),
    )
    assert signal_to_error_db(recorded["latent"], latents) > 90


@pytest.mark.parametrize("frames_at_once", [1, 3, 100])
def test_decoder(model, golden, frames_at_once):
    recorded, history = tensors(golden), torch.zeros(1, model.network.decoder.history_size)
    groups = recorded["latent"][None].split(frames_at_once, dim=1)
    audio = torch.cat([model.network.decode(group, history)[0] for group in groups])
    assert signal_to_error_db(recorded["audio"], audio) > 90


def test_whole_loop(model, tiny, golden):
    audio = whole_loop(model, tiny, golden)
    assert len(audio) == golden.frames * FRAME
    assert signal_to_error_db(golden.arrays()["audio"], audio) > 90


@pytest.fixture(scope="module", params=["int8", "int4", "bfloat16", "float16"])
def rounded(request, tiny):
    return LoadedModel(tiny, local_settings(tiny, precision=request.param))


def test_whole_loop_in_reduced_precision(rounded, tiny, golden):
    audio = whole_loop(rounded, tiny, golden)
    wanted = golden.arrays()["audio"]
    assert abs(len(audio) - len(wanted)) <= FRAME
    shared = min(len(audio), len(wanted))
    assert (
        max(20, LIMITS[rounded.precision][0])
        < signal_to_error_db(wanted[:shared], audio[:shared])
        < 80
    )
