"""Each compiled kernel against its definition in torch, on sizes that end in mid-tile.

They run for every kind of CPU that this machine can be, and ARM's run in an emulator.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from goldens import signal_to_error_db
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.emulated_arm import emulated_backend
from tests.model.support import DEFINITION, compiled, linear, noise
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends.cpu.backend import CpuBackend
from wyoming_vibevoice.model.backends.cpu.kernels import MAX_WIDTH
from wyoming_vibevoice.model.backends.cpu.machine_code import kernel_image
from wyoming_vibevoice.model.backends.cpu.targets import TARGETS, usable_targets
from wyoming_vibevoice.model.network.backend import Norm, Span
from wyoming_vibevoice.model.network.config import StackConfig

LEAST_DB = {"float32": 100, "int8": 30, "int4": 12}


@pytest.fixture(scope="module", params=TARGETS)
def backend(request):
    target = TARGETS[request.param]
    if target in usable_targets():
        return CpuBackend(target, "int8", threads=3)
    if target.architecture == "aarch64":
        return emulated_backend(target)
    assert kernel_image(target, None)
    return pytest.skip(f"{target.name} compiles, but this CPU cannot run it")


@given(
    rows=st.integers(1, 14) | st.integers(1, 110),
    width=st.sampled_from([1, 7, 128, 200, 384]),
    outputs=st.integers(20, 70) | st.sampled_from([32, 64]),
    activation=st.sampled_from([None, "gelu", "swiglu"]),
    gate=st.sampled_from(["store", "add", "one gate", "a gate each"]),
    normed=st.booleans(),
    precision=st.sampled_from(list(LEAST_DB)),
    byte_inputs=st.booleans(),
)
@settings(max_examples=120)
def test_linear(backend, rows, width, outputs, activation, gate, normed, precision, byte_inputs):
    weight, bias, results = noise(2 * outputs, width) * width**-0.5, noise(2 * outputs), []
    for each in (DEFINITION, backend):
        norm = Norm(each.array(noise(width)), 1e-5) if normed else None
        options = {"activation": activation, "norm": norm, "byte_inputs": byte_inputs}
        layer, x = linear(each, weight, bias, precision, **options), each.array(noise(rows, width))
        y = layer(x)
        if gate != "store":
            y, gates = each.array(0.1 * noise(*y.shape)), each.array(noise(rows, 3, y.shape[1]))
            layer.add(x, to=y, gate={"one gate": gates[0, 0], "a gate each": gates[:, 1]}.get(gate))
        results.append(y)
    assert signal_to_error_db(*results) > LEAST_DB[precision]


@pytest.mark.parametrize(("precision", "largest"), [("int8", 127), ("int4", 7)])
def test_weights_that_need_no_rounding_are_multiplied_exactly(backend, precision, largest):
    """So a single misplaced weight shows, which the noise of rounding would hide."""
    steps = np.resize(np.arange(-largest - (precision == "int4"), largest + 1), 64)
    steps[-1] = largest
    # Every column and every block holds the same values, so balance and scales change nothing.
    weight = np.array([np.tile(np.roll(steps, row), 4) for row in range(64)], np.float32)
    x = (40 * noise(7, 256)).round().clip(-127, 127)
    x[:, ::64] = 127  # so that one pass of bytes holds them
    got = linear(backend, weight, precision=precision)(x)
    assert signal_to_error_db(x @ weight.T, got) > 45


@pytest.mark.parametrize(("rows", "width"), [(3, 128), (600, 4), (601, 20), (590, 32)])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_feed_forward(backend, rows, width, precision):
    results = []
    for each in (DEFINITION, backend):
        x, norm = each.array(noise(1, rows, width)), Norm(each.array(noise(width)), 1e-5)
        expand = linear(
            each, noise(4 * width, width), None, precision, norm=norm, activation="gelu"
        )
        contract = linear(each, noise(width, 4 * width), noise(width), precision)
        each.add_feed_forward(x, expand, contract, each.array(noise(width, seed=1)))
        results.append(x)
    assert signal_to_error_db(*results) > LEAST_DB[precision]


@pytest.mark.parametrize("precision", LEAST_DB)
def test_a_row_gets_the_same_bits_in_any_batch(backend, precision):
    x = noise(60, 256)
    x[::3, 5] = 300  # so that rows of one pass and of two share tiles
    layer = linear(backend, noise(96, 256), None, precision, byte_inputs=True)
    np.testing.assert_array_equal(layer(x), [layer(row) for row in x])


def test_the_number_of_threads_changes_no_bit():
    one, three = (linear(compiled(n), noise(512, 256))(noise(100, 256)) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("precision", ["int8", "int4"])
@pytest.mark.parametrize("byte_inputs", [False, True])
def test_the_largest_sums_do_not_overflow(backend, precision, byte_inputs):
    weight = np.ones((16, MAX_WIDTH), np.float32)
    layer = linear(backend, weight, precision=precision, byte_inputs=byte_inputs)
    got = layer(np.float32([[1e6], [-1e6]]).repeat(MAX_WIDTH, axis=1))
    np.testing.assert_allclose(got[:, 0], [MAX_WIDTH * 1e6, MAX_WIDTH * -1e6], rtol=0.02)


@pytest.mark.parametrize("loud", [1, 2, 3, 4, 8, 16, 32, 64])
def test_inputs_that_match_the_weights_do_not_overflow(backend, loud):
    """Every product then has the same sign. Rolling the rows keeps the columns equally large."""
    row = np.abs(noise(128)) * 0.02
    row[:loud] = 1
    weight = np.array([np.roll(row, shift) for shift in range(128)])
    layer = linear(backend, weight, byte_inputs=True)
    for x in (weight[:4], -weight[:4], weight[:4] + 0.3):
        assert signal_to_error_db(x @ weight.T, layer(x)) > LEAST_DB["int8"]


def test_a_layer_too_wide_for_the_stack_is_refused():
    with pytest.raises(ModelError, match="16385 inputs"):
        linear(compiled(), noise(1, MAX_WIDTH + 1))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("byte_inputs", [False, True])
def test_a_value_that_is_no_number_spoils_its_own_row_only(backend, bad, byte_inputs):
    for width, column in [(128, 5), (100, 5), (100, 99)]:  # the padding must not keep it either
        x = noise(3, width)
        x[1, column] = bad
        layer = linear(backend, noise(16, width), activation="gelu", byte_inputs=byte_inputs)
        assert np.isfinite(layer(x)).sum(axis=1).tolist() == [16, 0, 16]


def test_gelu_over_its_whole_range(backend):
    x = np.float32([*np.linspace(-12, 12, 4001), -1e20, 1e20])[:, None]
    got = linear(backend, np.ones((1, 1), np.float32), None, "float32", activation="gelu")(x)
    np.testing.assert_allclose(got, torch.nn.functional.gelu(torch.tensor(x)), rtol=1e-6, atol=4e-6)


@pytest.mark.parametrize("x", [noise(2, 64), noise(2, 128).astype(np.float64)])
def test_an_array_that_a_kernel_would_misread_is_refused(x):
    with pytest.raises(ValueError, match="a kernel needs"):
        linear(compiled(), noise(16, 128))(x)


@given(st.integers(1, 3), st.integers(1, 8) | st.integers(1, 60), st.sampled_from([3, 8, 37, 896]))
@settings(max_examples=25)
def test_norms_and_depthwise(backend, streams, time, width):
    results = []
    for each in (DEFINITION, backend):
        shapes = [(streams, time, width), (streams, 3, 6 * width), (7, width), (time, 2, width)]
        x, histories, taps, modulation = (each.array(noise(*shape)) for shape in shapes)
        norm = Norm(each.array(noise(width)), 1e-5)
        results.append(
            [
                each.rms_norm(x[:, 0], norm),
                each.rms_norm(x[0], norm, modulation[:, 0], modulation[:, 1]),
                each.depthwise(x, histories[:, 1], norm, taps, each.array(noise(width, seed=1))),
                histories,
            ]
        )
    for wanted, got in zip(*results, strict=True):
        assert signal_to_error_db(wanted, got) > 120


@given(
    st.sampled_from([(14, 2, 64), (2, 2, 16), (2, 1, 6), (11, 1, 20)]),
    st.lists(st.integers(0, 90), min_size=1, max_size=4),
    st.sampled_from([1, 150]),  # the real model's keys reach 150
)
@settings(max_examples=20)
def test_attention(backend, sizes, lengths, key_size):
    heads, kv_heads, head_width = sizes
    config = StackConfig(2, heads * head_width, 0, heads, kv_heads, 1e-6, 1e6)
    starts, which = np.array(lengths)[:, None], np.arange(len(lengths))[::-1].copy()
    passes = [  # each reads what the one before stored
        [(which, starts + np.arange(9))],
        [(which, starts + 9), (which[:1], starts[:1] + np.arange(10, 15))],
    ]
    results = []
    for each in (DEFINITION, backend):
        caches, seen = each.new_caches(config, 4, 120), []
        for cache, length in zip(which, lengths, strict=True):
            prefix = noise(*config.cache_shape(length))
            prefix[:, 0, :, :, 3] *= key_size
            caches.begin(cache, each.array(prefix), 0)
        for spans in passes:
            angles = noise(sum(positions.size for _, positions in spans), head_width // 2)
            turns = each.array(np.concat([np.cos(angles), np.sin(angles)], axis=-1))
            attend = caches.attention([Span(*map(each.array, s)) for s in spans], turns, 110)
            qkv = noise(len(angles), (heads + 2 * kv_heads) * head_width)
            seen += [attend(each.array(qkv * (layer + 1)), layer) for layer in (0, 1)]
        results.append(seen)
    for wanted, got in zip(*results, strict=True):
        assert signal_to_error_db(wanted, got) > 90


@pytest.mark.parametrize(("cache", "position"), [(0, 8), (0, -1), (1, 0)])
def test_attention_refuses_a_place_outside_its_caches(cache, position):
    caches = compiled().new_caches(StackConfig(1, 16, 0, 1, 1, 1e-6, 1e6), 1, 8)
    with pytest.raises(IndexError):
        caches.attention([Span(np.array([cache]), np.array([[position]]))], noise(1, 16), 8)


def test_callers_on_several_threads_get_their_own_results():
    layer, inputs = linear(compiled(threads=3), noise(512, 128)), noise(2000, 2, 128)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(layer, inputs)), layer(inputs))


def test_helpers_go_to_sleep_and_end_with_their_model():
    before, backend = set(threading.enumerate()), compiled(threads=3)
    linear(backend, noise(512, 128))(noise(2, 128))
    helpers = set(threading.enumerate()) - before
    assert helpers
    while len(backend.pool._asleep) < 2:
        time.sleep(0.01)
    del backend
    for helper in helpers:
        helper.join()
