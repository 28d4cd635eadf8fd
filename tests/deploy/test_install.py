"""The standalone guide, the wheel and a git URL, each in an environment of its own.

They borrow the declared dependencies from the tests' environment, and nothing else: not the
checkout, and no tool of development. `script/check-deploy` installs those too.
"""

import ast
import asyncio
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata

import aiohttp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.host import ROOT, Host, commands
from tests.deploy.lending import EXTRAS, lend, needs
from tests.support import read_wav, until
from tests.wyoming_client import ask, audio_of

*GUIDE, _, OTHER_TORCH, FROM_A_WHEEL, FROM_GIT = commands("install.md")
DOCKERFILE = (ROOT / "deploy/cuda.Dockerfile").read_text().replace("\\\n", " ")
HEALTHY = "curl -fs --retry 300 --retry-delay 1 --retry-all-errors http://127.0.0.1:7860/health"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Of the working tree as it is, without the tests' own bulk."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for name in ("wyoming_vibevoice", "voices", "deploy"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def host(clone, tmp_path):
    with Host(tmp_path / "host", clone) as host:
        # pip reads a false value as the flag's being given.
        host.env |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_COMPILE": "0"}
        host.env |= {"PIP_CONFIG_FILE": "/dev/null", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        host.env["PIP_NO_DEPS"] = "1"
        # A new environment borrows pip as well, which takes seconds to install.
        host.env["TOOLS"] = lend(host.root / "tools", ["pip", "hatchling"])
        host.stand_in("pip", 'PYTHONPATH=$PYTHONPATH:$TOOLS exec "${0%/*}/python" -m pip "$@"')
        host.stand_in(
            "python3", f'{sys.executable} "$@" --without-pip; cp "${{0%/*}}/pip" "$3/bin"'
        )
        local = {"uri": host.uri, "http": host.http.removeprefix("http://"), "zeroconf": False}
        local |= {"pacing": False, "render_ahead": False, "threads": 1, "device": "cpu"}
        (host.data / "settings.yaml").write_text(json.dumps(local, indent=0)[2:-2].replace(",", ""))
        yield host


def install(host, block, *extras):
    """Into a bare environment, which is then the first on the host's PATH."""
    venv = host.root / "venv"
    host.run(f"python3 -m venv {venv}")
    host.env["PATH"] = f"{venv}/bin:{host.env['PATH']}"
    host.env["PYTHONPATH"] = lend(host.root / "lent", needs(*extras))
    host.run(block)
    where = host.run("cd /; python -c 'import wyoming_vibevoice as w; print(w.__file__)'")
    assert where.startswith(str(venv))


async def assert_it_serves(host):
    await asyncio.to_thread(host.run, HEALTHY)
    events = await ask(host.uri, "synthesize", "audio-stop", text="It is 21.5 °C.")
    assert events[-1].type == "audio-stop" and audio_of(events).std() > 0.001
    async with aiohttp.ClientSession(host.http, raise_for_status=True) as http:
        assert "<title>" in await (await http.get("/")).text()
        answer = await http.post("/api/text", json={"text": "21 °C", "lang": "de"})
        assert "Grad" in (await answer.json())["sentences"][0]["spoken"]


@pytest.mark.slow
async def test_the_guide_leads_to_a_service_that_speaks_reloads_and_restarts(host, piper_data):
    (piper_data / "models").rename(host.data / "models")
    host.env["PYTHONPATH"] = lend(host.root / "lent", needs(*EXTRAS))
    *first_steps, change, ask_the_doctor, restart = GUIDE
    for block in first_steps:
        host.run(block)
    assert read_wav(host.checkout / "door.wav").std() > 0.01
    assert (host.root / "users").read_text() == "wyoming-vibevoice\n"

    host.run(change)
    await until(lambda: "Reloaded" in host.log())
    # Its verdict depends on this machine's free memory and disk.
    assert "Piper can load 1 voice" in host.run(f"{ask_the_doctor.strip()} || [ $? = 1 ]")
    host.run(restart)
    await assert_it_serves(host)
    assert host.exits == [0]
    assert '"value": 300' in host.run("curl -fsS http://127.0.0.1:7860/api/settings")


async def test_the_wheel_holds_all_data_and_serves_vibevoice_as_the_image_starts_it(host, tiny):
    install(host, FROM_A_WHEEL)
    assert "No module named 'torch'" in host.run("python -c 'import torch' 2>&1 || true")
    [wheel] = host.checkout.glob("dist/*.whl")
    tracked = host.run("git ls-files wyoming_vibevoice voices").split()
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {re.sub("^voices/", "wyoming_vibevoice/voices/", name) for name in tracked}
    for data in (
        "server/http/static/index.html",
        "voices/catalogue.toml",
        "text/languages/ja.toml",
    ):
        assert f"wyoming_vibevoice/{data}" in packed

    entry, check = (
        json.loads(re.search(rf"{word} (\[.*)", DOCKERFILE)[1]) for word in ("ENTRYPOINT", "CMD")
    )
    env = host.env | {"HEALTH_URL": host.moved(re.search(r"HEALTH_URL=(\S+)", DOCKERFILE)[1])}
    assert subprocess.run(check, env=env, capture_output=True).returncode == 1  # noqa: ASYNC221
    entry = [str(host.data) if word == "/data" else word for word in entry]
    host.launch("image", [*entry, f"--model={tiny}", "--engine=vibevoice"])
    await assert_it_serves(host)
    assert subprocess.run(check, env=env).returncode == 0  # noqa: ASYNC221


@pytest.mark.slow
async def test_installed_from_a_git_url_it_serves_speech(host, piper_data):
    (piper_data / "models").rename(host.data / "models")
    install(host, FROM_GIT, "piper")
    host.launch("server", ["wyoming-vibevoice", f"--data-dir={host.data}", "--engine=piper"])
    await assert_it_serves(host)


def test_another_build_of_torch_replaces_one_of_the_same_release(host):
    python = host.moved("/opt/wyoming-vibevoice/bin/python")
    host.run("python3 -m venv /opt/wyoming-vibevoice")
    for build in ("cuda", "cpu"):
        (index := host.root / build).mkdir()
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: 2.13.0+{build}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(index / f"torch-2.13.0+{build}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("torch.py", f"print({build!r})")
            for name, text in about.items():
                wheel.writestr(f"torch-2.13.0+{build}.dist-info/{name}", text)
        host.run(OTHER_TORCH, PIP_FIND_LINKS=str(index))  # the fixture turns every index off
        assert subprocess.check_output([python, "-Bc", "import torch"], text=True).strip() == build


def test_the_sdist_holds_what_the_wheel_is_built_from(host):
    host.run(f"{sys.executable} -m hatchling build -t sdist -d {host.root}")
    with tarfile.open(next(host.root.glob("*.tar.gz"))) as sdist:
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    assert packed >= set(host.run("git ls-files").split())


def test_every_import_is_a_declared_dependency():
    imported = set()
    for path in (ROOT / "wyoming_vibevoice").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared = {canonicalize_name(Requirement(each).name) for each in needs(*EXTRAS)}
    records = (metadata.distribution(name).read_text("RECORD") for name in declared)
    offered = {name for record in records for name in re.findall(r"^\w+", record, re.M)}
    offered.add("triton")  # which each CUDA build of torch brings, in the version that it needs
    assert imported - sys.stdlib_module_names - offered == {"wyoming_vibevoice"}
