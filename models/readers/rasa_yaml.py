"""Rasa's YAML, 2.x and 3.x.

The file is read as nodes and never constructed. So every scalar stays a string (`yes`, `on`, `1.0`),
keeps its line, and cannot run code. No node is read twice, so aliases cannot multiply the work.
"""

import json
import re
from collections.abc import Iterator

import msgspec
import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from models.errors import UserError
from models.examples import Example
from models.readers.common import Located, Notes, read_text
from models.readers.rasa import UNUSED, Entity, to_example
from models.schema import MAX_TEXT

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_DEPTH = 32
_MAX_ANNOTATED = 10 * MAX_TEXT  # An example's length with its annotations.
_ANNOTATION = re.compile(
    r"""\[ (?P<words>[^\[\]]+) \]
    (?: \( (?P<entity>[^:()]+) (?: : (?P<value>[^)]+) )? \)   # (entity) or (entity:value)
      | (?=\{ | \[\s*\{) )                                    # JSON follows
    """,
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"\][({]|\]\s+\{\s*\"")
_SPACED = re.compile(r"\]\s+\(\w+[:)]")


def read(path: str, notes: Notes) -> Located:
    reader = _Reader(path, notes)
    for document in _compose(path, read_text(path)):
        yield from reader.document(document)


def _compose(path: str, text: str) -> list[Node]:
    try:
        depth = 0
        for event in yaml.parse(text, _LOADER):  # Parsing does not recurse, but composing does.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH and event.start_mark:
                raise UserError(f"{path}, line {event.start_mark.line + 1}: nested too deeply")
        return list(yaml.compose_all(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if re.match(r" *\t", "".join(text.split("\n")[line - 1 : line])):
            cause = "indent with spaces, not tabs"
        raise UserError(f"{path}, line {line}: not valid YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise UserError(f"{path}, line {line}: YAML does not allow U+{error.character:04X}") from None


class _Reader:
    def __init__(self, path: str, notes: Notes) -> None:
        self._path, self._notes = path, notes
        self._seen: set[Node] = set()

    def document(self, root: Node) -> Located:
        if _is_empty(root):
            return
        nlu = self._fields(root, "Rasa's training data, with an `nlu:` list").get("nlu")
        if nlu is None:
            self._notes.add("YAML with no `nlu:` list, not used", self._place(root))
        elif isinstance(nlu, SequenceNode):
            for block in nlu.value:
                yield from self._block(block)
        elif not _is_empty(nlu):
            raise UserError(f"{self._place(nlu)}: expected a list of `- intent:` blocks under `nlu:`")

    def _block(self, block: Node) -> Located:
        fields = self._fields(block, "`- intent: name`")
        if "intent" not in fields:
            if not fields.keys() & {"synonym", "regex", "lookup"}:
                raise UserError(f"{self._place(block)}: expected `intent`, `synonym`, `regex` or `lookup`")
            self._notes.add(UNUSED, self._place(block))
            return
        intent, examples = fields["intent"], fields.get("examples")
        if not isinstance(intent, ScalarNode) or _is_empty(intent):
            raise UserError(f"{self._place(block)}: expected a name after `intent:`")
        if examples is None:
            raise UserError(f"{self._place(block)}: the intent {intent.value!r} has no `examples:`")
        if _is_empty(examples):
            self._notes.add("intents with no examples", self._place(block))
        for place, annotated in self._examples(examples):
            yield place, _example(place, annotated.strip(), intent.value, self._notes)

    def _examples(self, examples: Node) -> Iterator[tuple[str, str]]:
        self._visit(examples)
        if isinstance(examples, SequenceNode):
            for item in examples.value:
                text = item if isinstance(item, ScalarNode) else self._fields(item, "`- text:`").get("text")
                if not isinstance(text, ScalarNode):
                    raise UserError(f"{self._place(item)}: expected `- text:`, or `|` after `examples:`")
                self._visit(text)
                yield self._place(text, text.style == "|"), text.value
        elif isinstance(examples, ScalarNode) and examples.style != ">":  # `>` would join the lines.
            for offset, line in enumerate(map(str.strip, examples.value.split("\n")), start=1):
                place = self._place(examples, offset if examples.style == "|" else 0)
                if line.startswith("-"):
                    yield place, line[1:]
                elif line.startswith("#"):
                    self._notes.add("comments among the examples, skipped", place)
                elif line:
                    raise UserError(f"{place}: an example starts with `- ` and takes one line")
        else:
            raise UserError(f"{self._place(examples)}: expected `examples: |` and then an example a line")

    def _fields(self, node: Node, expected: str) -> dict[str, Node]:
        if not isinstance(node, MappingNode):
            raise UserError(f"{self._place(node)}: expected {expected}")
        self._visit(node)
        fields: dict[str, Node] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise UserError(f"{self._place(key)}: expected {expected}")
            if key.value in fields:
                raise UserError(f"{self._place(key)}: a second `{key.value}:` would hide the first")
            fields[key.value] = value
        return fields

    def _visit(self, node: Node) -> None:
        if node in self._seen:
            raise UserError(f"{self._place(node)}: an alias repeats these examples; write them out")
        self._seen.add(node)

    def _place(self, node: Node, offset: int = 0) -> str:
        return f"{self._path}, line {node.start_mark.line + 1 + offset}"


def _is_empty(node: Node) -> bool:
    return not (node.value.strip() if isinstance(node, ScalarNode) else node.value)


def _example(place: str, annotated: str, intent: str, notes: Notes) -> Example:
    if len(annotated) > _MAX_ANNOTATED:
        raise UserError(f"{place}: the text is longer than {MAX_TEXT} characters")
    text, at = "", 0
    spans: list[tuple[Entity, int, int]] = []
    while match := _ANNOTATION.search(annotated, at):
        text += annotated[at : match.start()]
        if match["entity"]:
            entities, at = [Entity(match["entity"], match["value"])], match.end()
        else:
            entities, at = _json_entities(place, annotated, match.end())
        spans += [(entity, len(text), len(text) + len(match["words"])) for entity in entities]
        text += match["words"]
    text += annotated[at:]
    if _UNFINISHED.search(text):
        raise UserError(f'{place}: a broken annotation; write [words](entity) or [words]{{"entity": "name"}}')
    if _SPACED.search(text):
        notes.add("`[words] (entity)` with a space, read as plain text", place)
    return to_example(place, text, intent, spans, notes)


def _json_entities(place: str, annotated: str, start: int) -> tuple[list[Entity], int]:
    """The entities in the JSON at `start`, and where it ends."""
    try:
        found, end = json.JSONDecoder().raw_decode(annotated, start)
        return msgspec.convert(found if isinstance(found, list) else [found], list[Entity]), end
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = getattr(error, "msg", error)
        raise UserError(f'{place}: expected an annotation such as {{"entity": "city"}}: {cause}') from None
