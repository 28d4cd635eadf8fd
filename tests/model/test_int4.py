"""Seeded weights cannot judge four bits, so a small trained model runs through the kernels."""

import check_int4
import pytest


@pytest.fixture(scope="session")
def smollm2(pytestconfig):
    check_int4.download(folder := pytestconfig.cache.mkdir("smollm2"))
    return folder


@pytest.mark.slow
def test_a_trained_model_predicts_at_least_as_well_as_with_llama_cpps_q4_0(smollm2):
    results = check_int4.compare(smollm2, count=2)
    assert results["float32"].perplexity < 20  # it knows English, so it is being run rightly
    assert results["int8"].divergence < 0.01
    assert results["int4"].divergence < results["Q4_0"].divergence
