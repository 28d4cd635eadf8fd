"""Each stage is fed what Microsoft's implementation fed it, so a failure names the stage."""

import numpy as np
import pytest
import torch
from goldens import goldens, signal_to_error_db

from tests.support import FRAME, local_settings
from wyoming_vibevoice.model.generation import Generation, Sampling
from wyoming_vibevoice.model.loaded import LoadedModel
from wyoming_vibevoice.model.reference import reference_loop

pytestmark = pytest.mark.parametrize("golden", goldens("tiny"), ids=lambda golden: golden.file)


def tensors(golden):
    return {name: torch.from_numpy(array) for name, array in golden.arrays().items()}


def start(model, tiny, golden):
    voice = model.read_voice(tiny / "voices" / f"{golden.voice}.pt")
    sampling = Sampling(golden.steps, golden.cfg, golden.solver)
    noise = np.random.default_rng(golden.seed)
    return Generation(model.network, voice, sampling, noise, model.clock)


def test_tokens(model, golden):
    assert model.tokenizer(golden.text + "\n") == golden.arrays()["token_ids"].tolist()


def test_stacks_and_end_of_speech(model, tiny, golden):
    recorded, generation = tensors(golden), start(model, tiny, golden)
    tokens = recorded["token_ids"].tolist()
    for frame in range(golden.frames):
        window = [] if frame % 6 else tokens[frame // 6 * 5 :][:5]
        assert not generation.advance(window)
        assert signal_to_error_db(recorded["cond"][frame], generation.condition[0]) > 90
        negative = generation.negative_condition[0]
        assert signal_to_error_db(recorded["neg_cond"][frame], negative) > 90
        generation.latent = recorded["latent"][frame][None]
    assert generation.advance([])


def test_end_of_speech_classifier(model, golden):
    recorded = tensors(golden)
    # A frame's logit comes from the next frame's condition, unless text was read in between.
    frames = [frame for frame in range(golden.frames - 1) if (frame + 1) % 6]
    logits = model.network.end_logits(recorded["cond"][1:][frames])
    assert signal_to_error_db(recorded["eos_logit"][frames], logits) > 80


def test_sampler(model, golden):
    recorded = tensors(golden)
    latents = model.network.sampler(golden.steps, golden.solver)(
        recorded["cond"],
        recorded["neg_cond"],
        recorded["noise"],
        torch.full((golden.frames, 1), golden.cfg),
    )
    assert signal_to_error_db(recorded["latent"], latents) > 90


@pytest.mark.parametrize("frames_at_once", [1, 3, 100])
def test_decoder(model, golden, frames_at_once):
    recorded, state = tensors(golden), {}
    groups = recorded["latent"][None].split(frames_at_once, dim=1)
    audio = torch.cat([model.network.decode(group, [state])[0] for group in groups])
    assert signal_to_error_db(recorded["audio"], audio) > 90


def test_whole_loop(model, tiny, golden):
    tokens = model.tokenizer(golden.text + "\n")
    audio = np.concatenate(list(reference_loop(start(model, tiny, golden), tokens)))
    assert len(audio) == golden.frames * FRAME
    assert signal_to_error_db(golden.arrays()["audio"], audio) > 90


@pytest.fixture(scope="module", params=["int8", "bfloat16"])
def rounded(request, tiny):
    return LoadedModel(tiny, local_settings(tiny, precision=request.param))


def test_whole_loop_in_reduced_precision(rounded, tiny, golden):
    tokens = rounded.tokenizer(golden.text + "\n")
    audio = np.concatenate(list(reference_loop(start(rounded, tiny, golden), tokens)))
    wanted = golden.arrays()["audio"]
    assert abs(len(audio) - len(wanted)) <= FRAME
    shared = min(len(audio), len(wanted))
    assert 20 < signal_to_error_db(wanted[:shared], audio[:shared]) < 80
