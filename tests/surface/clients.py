"""What users of the Python client and the browser module rely on."""

import dataclasses
import inspect
import json
import re

from wyoming_vibevoice import client
from wyoming_vibevoice.server.http import files


def python_client():
    def call(name, function):
        signature = inspect.signature(function)
        awaited = "await " * inspect.iscoroutinefunction(function)
        yield f"{awaited}{name}() -> {inspect.formatannotation(signature.return_annotation)}"
        for place, parameter in enumerate(list(signature.parameters.values())[1:], 1):
            where = f"{place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "by name"
            yield f"{name}({where}, {parameter})"

    def members(name, kind):
        if dataclasses.is_dataclass(kind) or issubclass(kind, dict):
            for field, type in inspect.get_annotations(kind).items():
                yield f"{name}.{field}: {inspect.formatannotation(type)}"
            return
        for key, member in vars(kind).items():
            made_by_callers = key == "__init__" and kind is not client.Reply
            if key[0] != "_" or key.startswith(("__aenter", "__aiter")) or made_by_callers:
                yield from call(f"{name}.{key}", member) if callable(member) else [f"{name}.{key}"]

    found = [*client.__all__, *(f"SpeechError.{key}" for key in vars(client.SpeechError("", "")))]
    found += [line for name in client.__all__ for line in members(name, getattr(client, name))]
    # Where a name is defined is not promised, and Python's versions print types differently.
    found = (re.sub(r"\b(wyoming_vibevoice|collections|typing)[\w.]*\.", "", x) for x in found)
    found = (re.sub(r"Optional\[(.*)\]", r"\1 | None", line) for line in found)
    return (re.sub(r"\*<class '(\w+)'>", r"Unpack[\1]", line) for line in found)


def browser_module():
    module = (files.FOLDER / "speech.js").read_text(encoding="utf-8")
    sources = "".join(path.read_text(encoding="utf-8") for path in files.FOLDER.glob("speech*.js"))
    exports = re.findall(r"^export (?:{(.*)}|(?:async )?\w+ (\w+))", module, re.M)
    found = [f"export {name}" for name in re.findall(r"\w+", " ".join(map("".join, exports)))]
    for name in ("Speech", "Reply", "SpeechError"):
        body = re.search(rf"^export class {name} .*?^}}", sources, re.M | re.S)[0]
        for kind, member, call in re.findall(
            r"^  (?:(get|async) )?(?!constructor)(\w+)(\(?)", body, re.M
        ):
            found.append(f"{name}.{member}" + ("()" if call and kind != "get" else ""))
        for fields in re.findall(r"Object\.assign\(this, { (.*) }", body):
            found += [f"{name}.{field.split(':')[0]}" for field in fields.split(", ")]
        for fields in re.findall(r"^  (?:constructor|begin)\({ (.*) } = {}", body, re.M):
            found += [f"option {field}" for field in re.findall(r"(?:^|, )(\w+)(?= =|,)", fields)]
    found += [f"option {name}" for name in re.search('OPTIONS = "(.*?)"', module)[1].split()]
    found += [f"update {x}" for x in json.loads(re.search("UPDATES = (.*);", module)[1])]
    found += [f"Speech event {kind}" for kind in re.findall(r'#tell\("([\w-]+)"', module)]
    return found
