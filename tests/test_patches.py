"""A test that patches a constant, or patches by a dotted string, breaks at every rename.

What a test must shorten is a field of a limits dataclass, or an argument.
"""

import ast
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def fragile_lines(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if is_fragile(node)]


def is_fragile(node):
    match node:
        case ast.Attribute(attr=name, ctx=ast.Store()):
            return name.isupper()
        case ast.Call(func=called, args=[ast.Constant(str(path)), *_]) if patches(called):
            return "." in path and "/" not in path  # with a slash, it is HTTP's PATCH
        case ast.Call(func=called, args=[_, ast.Constant(str(name)), *_]) if patches(called):
            return name.isupper()
    return False


def patches(called):
    return ast.unparse(called).endswith(("setattr", "delattr", "patch", "patch.object"))


@pytest.mark.parametrize(
    ("source", "fragile"),
    [
        ("monkeypatch.setattr(module, 'WAIT_S', 0)", True),
        ("monkeypatch.setattr('package.module.function', None)", True),
        ("mock.patch('package.module.function')", True),
        ("patch.object(module, '_WAIT_S', 0)", True),
        ("module.WAIT_S = 0", True),
        ("monkeypatch.setattr(os, 'fsync', None)", False),
        ("http.patch('/api/settings.json')", False),
    ],
)
def test_fragile_patches_are_recognised(source, fragile):
    assert bool(fragile_lines(source)) == fragile


def test_no_test_patches_a_constant_or_by_a_dotted_string():
    found = [
        f"{path.relative_to(TESTS)}:{line}"
        for path in sorted(TESTS.rglob("*.py"))
        for line in fragile_lines(path.read_text(encoding="utf-8"))
    ]
    assert not found, " ".join(found)
