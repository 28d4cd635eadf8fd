"""Each compiled kernel against its definition in torch, on sizes that end in mid-tile."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from goldens import signal_to_error_db
from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_vibevoice.model.attention import KvCache
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu import product
from wyoming_vibevoice.model.cpu.kernels import Int8Kernels
from wyoming_vibevoice.model.kernels import Kernels

DEFINITION = Kernels(torch.device("cpu"), "float32")


@pytest.fixture(scope="module", params=["this CPU's", "portable"])
def kernels(request):
    kernels = Int8Kernels(threads=3)
    if request.param == "portable":
        kernels.arithmetic = product.BYTES_BY_FLOATS
    return kernels


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@given(
    rows=st.integers(1, 110),
    width=st.sampled_from([1, 7, 128, 200, 384]),
    outputs=st.integers(8, 300),
    gelu=st.booleans(),
    exact=st.booleans(),
)
def test_product(kernels, rows, width, outputs, gelu, exact):
    weight, bias, x = noise(outputs, width).bfloat16(), noise(outputs), noise(1, rows, width)
    wanted = DEFINITION.linear(weight, bias, gelu=gelu)(x)
    got = kernels.linear(weight, bias, gelu=gelu, exact=exact)(x)
    assert got.shape == wanted.shape
    assert signal_to_error_db(wanted, got) > (100 if exact or width % 128 else 35)


def test_a_row_gets_the_same_bits_in_any_batch_and_with_any_number_of_threads(kernels):
    weight, x = noise(512, 256), noise(100, 256)
    single = Int8Kernels(threads=1)
    single.arithmetic = kernels.arithmetic
    alone = torch.stack(list(map(single.linear(weight, None), x)))
    assert torch.equal(kernels.linear(weight, None)(x), alone)


def test_the_largest_sums_do_not_overflow(kernels):
    got = kernels.linear(torch.ones(16, 8192), None)(torch.tensor([[1e6], [-1e6]]).expand(2, 8192))
    torch.testing.assert_close(got[:, 0], torch.tensor([8192e6, -8192e6]), rtol=1e-4, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_value_that_is_no_number_spoils_its_own_row_only(kernels, bad):
    x = noise(3, 128)
    x[1, 5] = bad
    finite = kernels.linear(noise(16, 128), None, gelu=True)(x).isfinite()
    assert finite.sum(dim=1).tolist() == [16, 0, 16]


def test_gelu_over_its_whole_range(kernels):
    x = torch.cat([torch.linspace(-12, 12, 4001), torch.tensor([-1e20, 1e20])])[:, None]
    got = kernels.linear(torch.ones(1, 1), None, gelu=True)(x)
    torch.testing.assert_close(got, torch.nn.functional.gelu(x), rtol=1e-6, atol=3e-6)


@pytest.mark.parametrize("x", [torch.ones(2, 64), torch.ones(2, 128).half()])
def test_a_tensor_that_a_kernel_would_misread_is_refused(kernels, x):
    with pytest.raises(ValueError, match="a kernel needs"):
        kernels.linear(noise(16, 128), None)(x)


@given(st.integers(1, 3), st.integers(1, 700), st.sampled_from([4, 8, 32, 896]))
@settings(max_examples=30)
def test_norm_and_depthwise(kernels, streams, time, width):
    x, source, gain = noise(streams, time, width), noise(streams, time + 6, width), noise(width)
    for operation, operands in (
        ("rms_norm", (x.transpose(0, 1), gain, 1e-5)),
        ("add_depthwise", (x, source, noise(7, width), gain)),
    ):
        wanted = getattr(DEFINITION, operation)(*operands)
        assert signal_to_error_db(wanted, getattr(kernels, operation)(*operands)) > 120


@given(
    st.sampled_from([(14, 2, 64), (2, 2, 16), (2, 1, 8)]),
    st.lists(st.tuples(st.integers(1, 300), st.integers(1, 9)), min_size=1, max_size=4),
    st.sampled_from([1, 150]),  # the real model's keys reach 150
)
@settings(max_examples=30)
def test_attention(kernels, sizes, streams, key_size):
    heads, kv_heads, head_width = sizes
    config = StackConfig(2, heads * head_width, 0, heads, kv_heads, 1e-6, 1e6)
    results = []
    for implementation in (DEFINITION, kernels):
        spans, rows = [], 0
        for length, count in streams:
            prefix = noise(2, 2, kv_heads, length, head_width)
            prefix[:, 0, :, :, 3] *= key_size
            spans.append(KvCache(prefix).extend(rows, count))
            rows += count
        attend = implementation.attention(config, spans, noise(rows, head_width // 2))
        mixed = attend(noise(rows, (heads + 2 * kv_heads) * head_width), 1)
        results.append([mixed, *(span.store for span in spans)])
    for wanted, got in zip(*results, strict=True):
        assert signal_to_error_db(wanted, got) > 95


def test_callers_on_several_threads_get_their_own_results(kernels):
    linear, inputs = kernels.linear(noise(512, 128), None), noise(2000, 2, 128)
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.stack(list(pool.map(linear, inputs))), linear(inputs))


def test_helpers_go_to_sleep_and_end_with_their_model():
    before = set(threading.enumerate())
    kernels = Int8Kernels(threads=3)
    kernels.linear(noise(512, 128), None)(noise(2, 128))
    helpers = set(threading.enumerate()) - before
    assert helpers
    while len(kernels._team._asleep) < 2:
        time.sleep(0.01)
    del kernels
    for helper in helpers:
        helper.join()
