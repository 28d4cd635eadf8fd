"""Each compiled kernel against its definition in torch, on sizes that end in mid-tile."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from goldens import signal_to_error_db
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding

from tests.model.support import linear, noise
from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu import arithmetic, jit, language
from wyoming_vibevoice.model.cpu.kernels import Int8Kernels
from wyoming_vibevoice.model.cpu.product import write_product
from wyoming_vibevoice.model.kernels import Kernels, Norm

ADD_DOT_PRODUCTS = arithmetic.add_dot_products
DEFINITION = Kernels(torch.device("cpu"), "float32")


def portable_dot_products(sums, a, b):
    """What ARM's instruction does, so that the code around it is tested on any CPU."""
    products = a.convert("sext", language.I32) * b.convert("sext", language.I32)
    return sum((products.pick(range(byte, 32, 4)) for byte in range(4)), sums)


@pytest.fixture(scope="module", params=["this CPU's", "portable", "ARM's"])
def kernels(request):
    kernels = Int8Kernels(threads=3)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "portable":
            kernels.arithmetic = arithmetic.BYTES_BY_FLOATS
        elif request.param == "ARM's":
            kernels.arithmetic = arithmetic.BYTES_BY_BYTES
            patch.setattr(arithmetic, "add_dot_products", portable_dot_products)
        yield kernels


@given(
    rows=st.integers(1, 110),
    width=st.sampled_from([1, 7, 128, 200, 384]),
    outputs=st.integers(8, 150) | st.sampled_from([16, 64]),
    activation=st.sampled_from([None, "gelu", "swiglu"]),
    gate=st.sampled_from(["store", "add", "one gate", "a gate each"]),
    normed=st.booleans(),
    exact=st.booleans(),
)
@settings(max_examples=200)
def test_product(kernels, rows, width, outputs, activation, gate, normed, exact):
    weight, bias = (noise(2 * outputs, width) * width**-0.5).bfloat16(), noise(2 * outputs)
    options = {"activation": activation, "norm": Norm(noise(width), 1e-5) if normed else None}
    x, results = noise(rows, width), []
    for implementation in (DEFINITION, kernels):
        product = linear(implementation, weight, bias, exact=exact, **options)
        y = product(x)
        if gate != "store":
            y = 0.1 * noise(*y.shape)
            gates = {"one gate": noise(y.shape[1]), "a gate each": noise(rows, 3, y.shape[1])[:, 1]}
            product.add(x, to=y, gate=gates.get(gate))
        results.append(y)
    assert signal_to_error_db(*results) > (100 if exact or width % 128 else 30)


@given(st.sampled_from([3, 600, 1001]), st.sampled_from([4, 8, 32, 128]))
def test_feed_forward(kernels, rows, width):
    results = [noise(1, rows, width), noise(1, rows, width)]
    for implementation, x in zip((DEFINITION, kernels), results, strict=True):
        norm = Norm(noise(width), 1e-5)
        expand = linear(implementation, noise(4 * width, width), norm=norm, activation="gelu")
        contract = linear(implementation, noise(width, 4 * width), noise(width))
        implementation.add_feed_forward(x, expand, contract, noise(width, seed=1))
    assert signal_to_error_db(*results) > (100 if width < 32 else 35)


@pytest.mark.parametrize(
    ("triple", "cpu", "way", "instruction"),
    [
        ("x86_64-linux-gnu", "alderlake", "BYTES_BY_SHORTS", "vpdpwssd"),
        ("x86_64-linux-gnu", "znver4", "BYTES_BY_SHORTS", "vpdpwssd"),
        ("aarch64-linux-gnu", "cortex-a76", "BYTES_BY_BYTES", "sdot"),
    ],
)
def test_a_cpu_with_dot_products_gets_them(monkeypatch, triple, cpu, way, instruction):
    monkeypatch.setattr(arithmetic, "add_dot_products", ADD_DOT_PRODUCTS)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = jit.optimised(partial(write_product, getattr(arithmetic, way)), machine)
    assert machine.emit_assembly(module).count(instruction) >= 12


def test_a_row_gets_the_same_bits_in_any_batch_and_with_any_number_of_threads(kernels):
    weight, x = noise(512, 256), noise(100, 256)
    single = Int8Kernels(threads=1)
    single.arithmetic = kernels.arithmetic
    alone = torch.stack(list(map(linear(single, weight), x)))
    assert torch.equal(linear(kernels, weight)(x), alone)


def test_the_largest_sums_do_not_overflow(kernels):
    got = linear(kernels, torch.ones(16, 8192))(torch.tensor([[1e6], [-1e6]]).expand(2, 8192))
    torch.testing.assert_close(got[:, 0], torch.tensor([8192e6, -8192e6]), rtol=1e-4, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_value_that_is_no_number_spoils_its_own_row_only(kernels, bad):
    x = noise(3, 128)
    x[1, 5] = bad
    finite = linear(kernels, noise(16, 128), activation="gelu")(x).isfinite()
    assert finite.sum(dim=1).tolist() == [16, 0, 16]


def test_gelu_over_its_whole_range(kernels):
    x = torch.cat([torch.linspace(-12, 12, 4001), torch.tensor([-1e20, 1e20])])[:, None]
    got = linear(kernels, torch.ones(1, 1), activation="gelu")(x)
    torch.testing.assert_close(got, torch.nn.functional.gelu(x), rtol=1e-6, atol=3e-6)


@pytest.mark.parametrize("x", [torch.ones(2, 64), torch.ones(2, 128).half()])
def test_a_tensor_that_a_kernel_would_misread_is_refused(kernels, x):
    with pytest.raises(ValueError, match="a kernel needs"):
        linear(kernels, noise(16, 128))(x)


@given(st.integers(1, 3), st.integers(1, 8) | st.integers(1, 700), st.sampled_from([4, 8, 32, 896]))
@settings(max_examples=40)
def test_norms_and_depthwise(kernels, streams, time, width):
    x, norm, results = noise(streams, time, width), Norm(noise(width), 1e-5), []
    for implementation in (DEFINITION, kernels):
        histories = noise(streams, 3, 6 * width)
        results.append(
            [
                implementation.rms_norm(x.transpose(0, 1), norm),
                implementation.modulated_norm(x[0], norm, *noise(time, 2, width).unbind(1)),
                implementation.depthwise(x, histories[:, 1], norm, noise(7, width), noise(width)),
                histories,
            ]
        )
    for wanted, got in zip(*results, strict=True):
        assert signal_to_error_db(wanted, got) > 120


@given(
    st.sampled_from([(14, 2, 64), (2, 2, 16), (2, 1, 8)]),
    st.lists(st.integers(0, 290), min_size=1, max_size=4),
    st.sampled_from([1, 150]),  # the real model's keys reach 150
)
@settings(max_examples=30)
def test_attention(kernels, sizes, lengths, key_size):
    heads, kv_heads, head_width = sizes
    config = StackConfig(2, heads * head_width, 0, heads, kv_heads, 1e-6, 1e6)
    starts, which = torch.tensor(lengths)[:, None], torch.arange(len(lengths)).flip(0)
    spans = [Span(which, starts), Span(which[:1], starts[:1] + torch.arange(1, 6))]
    angles, results = noise(len(lengths) + 5, head_width // 2), []
    for implementation in (DEFINITION, kernels):
        caches = noise(2, 4, 2, kv_heads, 320, head_width)
        caches[:, :, 0, :, :, 3] *= key_size
        turns = torch.cat([angles.cos(), angles.sin()], dim=-1)
        attend = implementation.attention(config, caches[..., :300, :], spans, turns)
        results.append([attend(noise(len(angles), (heads + 2 * kv_heads) * head_width), 1), caches])
    for wanted, got in zip(*results, strict=True):
        assert signal_to_error_db(wanted, got) > 95


def test_attention_refuses_a_position_past_its_cache(kernels):
    config, span = (
        StackConfig(1, 16, 0, 1, 1, 1e-6, 1e6),
        Span(torch.tensor([0]), torch.tensor([[8]])),
    )
    with pytest.raises(IndexError):
        kernels.attention(config, noise(1, 1, 2, 1, 8, 16), [span], noise(1, 16))


def test_callers_on_several_threads_get_their_own_results(kernels):
    product, inputs = linear(kernels, noise(512, 128)), noise(2000, 2, 128)
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.stack(list(pool.map(product, inputs))), product(inputs))


def test_helpers_go_to_sleep_and_end_with_their_model():
    before = set(threading.enumerate())
    kernels = Int8Kernels(threads=3)
    linear(kernels, noise(512, 128))(noise(2, 128))
    helpers = set(threading.enumerate()) - before
    assert helpers
    while len(kernels._team._asleep) < 2:
        time.sleep(0.01)
    del kernels
    for helper in helpers:
        helper.join()
