"""Phrases for what an image may show, to be scored by SigLIP. A model wrote them for this package.

Each is a noun phrase that reads well in "<phrase> makes the model say X". Those for people say only
what can be seen, in neutral words.
"""

import dataclasses
import functools
import tomllib
from importlib import resources
from typing import Literal, NamedTuple

# A cue lies around the subject, in a thing that may be anywhere, on the subject, or all over.
Place = Literal["surroundings", "object", "subject", "image"]


@dataclasses.dataclass(frozen=True)
class Group:
    name: str  # such as "hair colour"
    kind: str  # such as "people"
    place: Place
    template: str  # a prompt, with {} for the phrase
    phrases: tuple[str, ...]
    alternatives: bool = False  # whether the phrases are the values of one attribute

    @property
    def prompts(self) -> tuple[str, ...]:
        return tuple(map(self.template.format, self.phrases))


class Phrase(NamedTuple):
    text: str
    group: Group

    @property
    def prompt(self) -> str:
        return self.group.template.format(self.text)


@functools.cache
def groups() -> tuple[Group, ...]:
    """In a fixed order. Each file in `phrases/` is a kind, and each of its tables a group."""
    files = sorted(resources.files(__package__).joinpath("phrases").iterdir(), key=lambda x: x.name)
    return tuple(
        Group(
            name,
            file.name.removesuffix(".toml").replace("_", " "),
            **table | {"phrases": tuple(table["phrases"])},
        )
        for file in files
        if file.name.endswith(".toml")
        for name, table in tomllib.loads(file.read_text("utf-8")).items()
    )


def phrases() -> tuple[Phrase, ...]:
    """Those of all groups, in their order. No text occurs twice."""
    return tuple(Phrase(text, group) for group in groups() for text in group.phrases)
