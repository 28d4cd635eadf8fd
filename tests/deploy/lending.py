"""The declared dependencies, borrowed from the tests' environment."""

import re
import tomllib
from importlib import metadata

from packaging.requirements import Requirement

from tests.deploy.host import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = {name: needs for name, needs in PROJECT["optional-dependencies"].items() if name != "dev"}


def needs(*extras):
    return PROJECT["dependencies"] + [each for extra in extras for each in EXTRAS[extra]]


def lend(folder, requirements):
    """A folder for PYTHONPATH with these distributions, and those that they need."""
    folder.mkdir()
    wanted, seen = [Requirement(each) for each in requirements], set()
    while wanted:
        if (key := str(requirement := wanted.pop())) in seen:
            continue
        seen.add(key)
        found = metadata.distribution(requirement.name)
        for name in set(re.findall(r"^\w[^/,]*", found.read_text("RECORD"), re.M)):
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(found.locate_file(name))
        for need in map(Requirement, found.requires or []):
            extras = ({"extra": extra} for extra in ("", *requirement.extras))
            if not need.marker or any(map(need.marker.evaluate, extras)):
                wanted.append(need)
    return str(folder)
