"""Reads a chat model's reply. Whatever is not clearly an answer is an abstention, never a no."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

_MOST_CHARACTERS = 20_000  # of a reply's end, where its answer is
_MOST_NAME_WORDS = 12
_OBJECT = re.compile(r"\{[^{}]*\}")
_LEAD_IN = re.compile(r"^(the |my )?(final )?(answer|assistant)( is)?\s*:?\s*")
_HEDGE = re.compile(
    r"\b(cannot|can.?t|unable|unclear|unsure|not sure|ambiguous|impossible|maybe)\b"
)


class Reply(NamedTuple):
    text: str
    is_reasoning: bool  # thoughts, in which only a closing statement counts


def reply_in(completion: Any) -> Reply:
    """The text of an OpenAI chat completion."""
    try:
        choice = completion["choices"][0]
        message = choice["message"]
        text = _text_of(message.get("content"))
        thoughts = _text_of(message.get("reasoning_content") or message.get("reasoning"))
    except (LookupError, TypeError, AttributeError):
        return Reply("", False)
    before, _, text = text.rpartition("</think>")
    if text.strip() and "<think>" not in text:
        return Reply(text[-_MOST_CHARACTERS:], False)
    cut_off = choice.get("finish_reason") == "length" or "<think>" in text
    return Reply("" if cut_off else (thoughts or before)[-_MOST_CHARACTERS:], True)


def answer_in(reply: Reply, answers: Collection[str]) -> str | None:
    """Which of `answers` the reply gives."""
    known = {_plain(answer): answer for answer in answers}
    if stated := [_plain(value) for value in _fields(reply, "answer")]:
        return known.get(stated[0]) if len(set(stated)) == 1 else None
    lines = [line for line in map(_plain, reply.text.splitlines()) if line]
    if lines and (last := known.get(_LEAD_IN.sub("", lines[-1]))):
        return last
    text = _LEAD_IN.sub("", _plain(reply.text))
    if reply.is_reasoning or _HEDGE.search(text):
        return None
    # "No, it has short sleeves" is a no. "No way to tell" is not.
    first, *rest = re.split(r"[.,;:!]| - ", text)
    others = {known.get(part.strip()) for part in rest} - {None, known.get(first.strip())}
    return None if others else known.get(first.strip())


def name_in(reply: Reply) -> str | None:
    stated = _fields(reply, "name")
    text = stated[-1] if stated else "" if reply.is_reasoning or "{" in reply.text else reply.text
    words = "".join(filter(str.isprintable, " ".join(text.split()))).strip("\"'`*. ").split()
    return " ".join(words)[:120] if 0 < len(words) <= _MOST_NAME_WORDS else None


def _text_of(content: Any) -> str:
    if isinstance(content, list):  # parts
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    # A lone surrogate is valid JSON, and cannot be written as UTF-8.
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


def _fields(reply: Reply, key: str) -> list[str]:
    """The values of `key` in the reply's JSON objects. Of thoughts, only the last line counts."""
    text = reply.text.strip().rstrip("`").strip()
    found = []
    for match in _OBJECT.finditer(text):
        if reply.is_reasoning and match.end() < len(text):
            continue
        try:
            fields = {name.casefold(): value for name, value in json.loads(match[0]).items()}
        except (ValueError, RecursionError):
            continue
        if key in fields:
            value = fields[key]
            found.append(("no", "yes")[value] if isinstance(value, bool) else str(value or ""))
    return found


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[*`\"_]", " ", text.casefold()).split()).strip("'.! ")
