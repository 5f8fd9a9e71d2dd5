"""The settings that an undo must put back, short enough to go into a button."""

from collections.abc import Mapping
from textwrap import wrap

import msgspec
from msgspec import Struct

from bot.cluster.plain import Json, digest
from bot.cluster.templates import template_digest
from bot.errors import Refused
from diagnosis import Template, fingerprint, from_builtins

_LENGTH = 8
# A button's value has at most 2,000 characters.
_MOST = 60


def _short(text: str) -> str:
    return digest(text)[:_LENGTH]


class Suspects(Struct, frozen=True):
    """With none, the last change to the template is the bad one."""

    # Digests of each setting's name, and of its good value.
    good: dict[str, str]

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "Suspects":
        return cls({_short(key): _short(settings[key]) for key in sorted(settings)[:_MOST]})

    @classmethod
    def parse(cls, text: str) -> "Suspects":
        return cls({each[:_LENGTH]: each[_LENGTH:] for each in wrap(text, 2 * _LENGTH)})

    def __str__(self) -> str:
        return "".join(key + value for key, value in self.good.items())

    def values_in(self, template: Json) -> dict[str, str]:
        if not self.good:
            return {"": template_digest(template)}
        try:
            settings = fingerprint(from_builtins(template, Template))
        except msgspec.ValidationError:
            raise Refused(
                "Git gives it a pod template that I cannot read, as with a variable."
            ) from None
        found = {_short(key): _short(value) for key, value in settings.items()}
        return {key: found.get(key, _short("")) for key in self.good}

    def are_good_in(self, template: Json) -> bool:
        return self.values_in(template) == self.good
