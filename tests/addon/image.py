"""The Dockerfile, replayed in a folder, since tests cannot count on a container engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def instructions():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    return [tuple(line.split(maxsplit=1)) for line in lines]


def only(kind):
    [argument] = [argument for name, argument in instructions() if name == kind]
    return argument


def command_in(folder):
    return [word.replace(only("WORKDIR"), str(folder)) for word in json.loads(only("CMD"))]


def replay(folder, *, run, environment=None, **build_arguments):
    """`folder` stands for the WORKDIR. Without `run`, files are only copied."""
    variables = {}
    for name, argument in instructions():
        if name == "ARG":
            key, _, default = argument.partition("=")
            variables[key] = build_arguments.get(key, default)
        elif name == "COPY":
            *sources, target = argument.split()
            for source in sources:
                _copy(source, folder / target)
        elif name == "RUN" and run:
            env = (environment or dict(os.environ)) | variables
            subprocess.run(["/bin/sh", "-c", argument], cwd=folder, env=env, check=True)


def _copy(source, target):
    let_in = (ROOT / ".dockerignore").read_text().splitlines()
    assert f"!{Path(source).parts[0]}" in let_in, f".dockerignore keeps {source} out"
    target.mkdir(parents=True, exist_ok=True)
    if (ROOT / source).is_dir():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / source, target, ignore=ignore, dirs_exist_ok=True)
    else:
        shutil.copy(ROOT / source, target)
