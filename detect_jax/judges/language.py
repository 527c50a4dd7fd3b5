"""A vision-language model as the judge (paper, 4.4)."""

import json

import numpy as np

from detect_jax.judges import replies
from detect_jax.judges.base import Vote
from detect_jax.judges.chat import Chat
from detect_jax.judges.question import AMBIGUOUS, Question
from detect_jax.metrics.image import difference_mask

_PANELS = (
    "The picture has three panels: an original image, the same image after one edit, and a mask "
    "that is brighter where more changed."
)
_VOTES = {"yes": Vote.RELEVANT, "no": Vote.IRRELEVANT}


class LanguageJudge:
    """Shows the model each edit beside its original, and asks for JSON."""

    costly = True

    def __init__(self, chat: Chat, question: Question) -> None:
        self._chat, self._question = chat, question

    def relevance(self, originals: np.ndarray, edited: np.ndarray) -> list[Vote]:
        prompt = (
            f"{_PANELS} The task is to recognise {_quoted(self._question.topic)}. Did the edit "
            "add, remove, strengthen, weaken or reshape that itself? A change to anything else, "
            f"such as lighting or backdrop, does not count. {_format(['yes', 'no'])}"
        )
        answers = self._chat.ask(prompt, _triptychs(originals, edited))
        return [_VOTES.get(replies.answer_in(each, _VOTES) or "", Vote.ABSTAIN) for each in answers]

    def label(self, images: np.ndarray) -> np.ndarray:
        labels = self._question.labels
        answers = self._chat.ask(self._label_prompt(), [[image] for image in images])
        found = [replies.answer_in(answer, labels) for answer in answers]
        return np.array([np.nan if answer is None else labels[answer] for answer in found])

    def name_change(self, originals: np.ndarray, edited: np.ndarray) -> str | None:
        prompt = (
            f'{_PANELS} Name the change in at most six words, such as "hair turns darker". '
            'Reply with JSON only: {"name": "..."}'
        )
        return replies.name_in(self._chat.ask(prompt, _triptychs(originals[:1], edited[:1]))[0])

    def _label_prompt(self) -> str:
        topic, answers = _quoted(self._question.topic), list(self._question.labels)
        asked = f"Does the image show {topic}?" if self._question.yes_or_no else f"Which {topic}?"
        return f"{asked} {_format(answers)}"


class SingleImageJudge(LanguageJudge):
    """For small models, which can neither compare images nor write JSON.

    An edit is relevant when it changes the answer, so a change that stops short of that is missed.
    """

    def relevance(self, originals: np.ndarray, edited: np.ndarray) -> list[Vote]:
        before, after = np.split(self.label(np.concatenate([originals, edited])), 2)
        votes = np.select(
            [np.isnan(before + after), before != after],
            [Vote.ABSTAIN, Vote.RELEVANT],
            Vote.IRRELEVANT,
        )
        return [Vote(vote) for vote in votes]

    def name_change(self, originals: np.ndarray, edited: np.ndarray) -> str | None:
        return None

    def _label_prompt(self) -> str:
        if self._question.yes_or_no:
            return f"Does the image show {self._question.topic}? Answer yes or no."
        options = "; ".join(self._question.labels)
        return f"Which {self._question.topic} does the image show? Answer with one of: {options}."


def _quoted(words: str) -> str:
    return json.dumps(words, ensure_ascii=False)


def _format(answers: list[str]) -> str:
    choices = ", ".join(map(_quoted, answers))
    return (
        f'Reply with JSON only: {{"answer": A}}, where A is one of {choices}, or '
        f'"{AMBIGUOUS}" if you cannot tell.'
    )


def _triptychs(originals: np.ndarray, edited: np.ndarray) -> list[list[np.ndarray]]:
    pairs = zip(originals, edited, strict=True)
    return [[before, after, difference_mask(before, after)] for before, after in pairs]
