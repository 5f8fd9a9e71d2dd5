"""Parses JSON or YAML into plain data, within limits."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

# Far deeper than any Kubernetes object, and within Python's recursion limit.
MAX_DEPTH = 200
# A small file can use aliases to expand until memory runs out.
MAX_ALIASED_VALUES = 5_000_000

_STARTS_AS_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{\[\]])')
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s+|---)*+")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:[a-z]+")
_NO_KEY = object()


class Malformed(Exception):
    """The message gives the place and the cause. It never quotes the text, which may be secret."""


def documents(data: bytes) -> Iterator[Any]:
    """Yield each document of a file, as when the output of several commands is joined."""
    try:
        text = data.decode(json.detect_encoding(data))
        yield from _json_documents(text) if _STARTS_AS_JSON.match(text) else _yaml_documents(text)
    except UnicodeDecodeError as error:
        raise Malformed(f"byte {error.start}: not {error.encoding} text") from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise Malformed(f"line {error.lineno}, column {error.colno}: bad JSON: {cause}") from None
    except RecursionError:
        raise Malformed(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
    except yaml.MarkedYAMLError as error:
        raise _at(error.problem_mark, f"bad YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise Malformed(f"byte {error.position}: bad YAML: {error.reason}") from None
    except ValueError:
        raise Malformed("bad JSON: a number has thousands of digits") from None


def _json_documents(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, end)) and gap.end() < len(text):
        document, end = decoder.raw_decode(text, gap.end())
        yield document


@dataclass(slots=True)
class _Open:
    """A mapping or a sequence that has not ended yet."""

    value: Any
    anchor: str | None = None
    values_before: int = 0
    key: Any = _NO_KEY

    def starts_over(self, item: Any) -> bool:
        """kubectl starts with apiVersion and writes no `---`, so joined outputs repeat that key."""
        is_key = self.key is _NO_KEY and type(self.value) is dict
        return is_key and item == "apiVersion" and item in self.value

    def add(self, item: Any, mark: Any) -> None:
        if type(self.value) is list:
            self.value.append(item)
        elif self.key is _NO_KEY:
            if isinstance(item, dict | list):
                raise _at(mark, "a key is not plain text; is this an unrendered template?")
            self.key = str(item)
            if self.key == "items" and "items" in self.value:
                raise _at(mark, "`items` appears twice; put a line of --- between two documents")
        elif self.key == "<<":
            for merged in item if isinstance(item, list) else [item]:
                if not isinstance(merged, dict):
                    raise _at(mark, "only mappings can be merged with <<")
                self.value = merged | self.value
            self.key = _NO_KEY
        else:
            self.value[self.key], self.key = item, _NO_KEY


def _yaml_documents(text: str) -> Iterator[Any]:
    """Build data from the parser's events.

    PyYAML's own loader has no limits, crashes the interpreter on deep nesting, and needs
    gigabytes for a large dump. It also does not keep `no` and `1.10` as text.
    """
    stack, anchors = [_Open([])], dict[str, tuple[Any, int]]()
    values = aliased = 0
    event: Any
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        kind = type(event)
        if getattr(event, "tag", None) and not _STANDARD_TAG.fullmatch(event.tag):
            raise _at(event.start_mark, "Kubernetes objects have no custom YAML tags")
        if kind is yaml.ScalarEvent:
            item, anchor, size = _scalar(event), event.anchor, 1
            values += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) > MAX_DEPTH:
                raise _at(event.start_mark, f"nested deeper than the limit of {MAX_DEPTH} levels")
            empty: Any = {} if kind is yaml.MappingStartEvent else []
            stack.append(_Open(empty, event.anchor, values))
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed = stack.pop()
            item, anchor, size = closed.value, closed.anchor, values - closed.values_before
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _at(event.start_mark, "an alias names no finished anchor")
            (item, size), anchor = anchors[event.anchor], None
            values, aliased = values + size, aliased + size
            if aliased > MAX_ALIASED_VALUES:
                limit = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
                raise _at(event.start_mark, limit)
        else:
            continue
        if anchor:
            anchors[anchor] = item, size
        if len(stack) == 1:
            yield item
            continue
        if len(stack) == 2 and stack[1].starts_over(item):
            yield stack[1].value
            stack[1].value = {}
        stack[-1].add(item, event.start_mark)


def _scalar(event: Any) -> Any:
    text = event.value
    if not event.implicit[0]:  # Quoted, or tagged.
        return text
    return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text, text)


def _at(mark: Any, cause: str) -> Malformed:
    return Malformed(f"line {mark.line + 1}, column {mark.column + 1}: {cause}")
