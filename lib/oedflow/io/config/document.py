"""YAML as plain mappings, lists and text, with the line that each key stands on.

Scalars stay text, and the config's types read them. YAML's own rules would turn an input called `on`
into a boolean, and `010` into eight.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from oedflow.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 20

Keys = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    content: Any = None
    lines: dict[Keys, int] = field(default_factory=dict)

    def describe(self, keys: Keys, message: str) -> str:
        """A message that starts with the file, line and key at fault."""
        line = next((self.lines[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in self.lines), None)
        place = f"{self.path}, line {line}" if line else str(self.path)
        return f"{place}: {locate(keys, message)}"


def locate(keys: Keys, message: str) -> str:
    sentence = message if message.endswith((".", "?")) else f"{message}."
    return f"{'.'.join(map(str, keys))}: {sentence}" if keys else sentence


def read_document(path: Path) -> Document:
    document = Document(path)
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UserError(f"{path}: a config may have up to {MAX_BYTES:,} bytes. Split it.")
        root = yaml.compose(raw, Loader=yaml.SafeLoader)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{path}, line {line}: not valid YAML: {error.problem}. "
            "Close every bracket, and use ordinary spaces, not tabs or no-break ones, to indent and after each colon."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path}: this is not a text file in UTF-8. Save it as one.") from None
    except RecursionError:
        raise UserError(f"{path}: it is nested more than {MAX_DEPTH} deep. Check its brackets.") from None
    if not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path}: it has no 'models:' and 'cases:'. 'oedflow init' writes a config to start from.")
    document.content = _Reader(document).read(root, ())
    return document


@dataclass
class _Reader:
    document: Document
    values_read: int = 0

    def refuse(self, keys: Keys, message: str) -> UserError:
        return UserError(self.document.describe(keys, message))

    def read(self, node: yaml.Node, keys: Keys) -> Any:
        self.values_read += 1
        if self.values_read > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise self.refuse(
                keys[:3], f"the config expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Use fewer aliases"
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self.refuse(keys, "YAML tags are not supported. Remove the word that starts with !")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self.read_mapping(node, keys)
        return node.value

    def read_mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.refuse(keys, "a key must be a plain name. Check the brackets here")
            here = (*keys, key.value)
            self.document.lines[here] = key.start_mark.line + 1
            if key.value in own:
                raise self.refuse(here, "this key appears twice. Keep one")
            if key.value == "<<":
                parents = self.read(value, here)
                for parent in parents if isinstance(parents, list) else [parents]:
                    if not isinstance(parent, dict):
                        raise self.refuse(here, "it merges mappings only. Point it to one")
                    inherited = parent | inherited
            elif value.value == "" and node.flow_style:
                raise self.refuse(
                    here,
                    "this has no value. Inside {...} a comma ends an entry: put a formula with a comma in "
                    "quotes, write decimals with a point, and put a space after each colon",
                )
            elif value.value == "":
                raise self.refuse(here, "this key has no value. Give it one, or remove it")
            else:
                own[key.value] = self.read(value, here)
        return inherited | own
