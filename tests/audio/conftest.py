import pytest
from bench_audio import SENTENCES, piper_speech


@pytest.fixture(scope="session")
def speech(piper_files):
    """Three sentences of real speech."""
    return piper_speech(next(path for path in piper_files if path.suffix == ".onnx"), SENTENCES[:3])
