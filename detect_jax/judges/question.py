"""A task in words, for the judges that read."""

import dataclasses

from detect_jax.core.errors import InputError
from detect_jax.core.tasks import Task

AMBIGUOUS = "ambiguous"


@dataclasses.dataclass(frozen=True)
class Question:
    """What a judge is asked, and how its answers are read.

    Attributes:
        topic: What the task is about, such as "eyeglasses" or "dog breed".
        labels: For each answer that a judge may give, the prediction that it stands for.
        names: What an image of each prediction shows.
    """

    topic: str
    labels: dict[str, float]
    names: tuple[str, ...]

    @property
    def yes_or_no(self) -> bool:
        return self.labels.keys() == {"yes", "no"}


def question_for(task: Task, topic: str | None) -> Question:
    if not task.classifies:
        raise InputError("A language judge cannot measure a number; use judge.kind=classifier.")
    names = task.answers
    if not task.yes_or_no:
        if len(names) < 2:
            raise InputError("A language judge picks a class by name; set task.class_names.")
        labels = {name: float(index) for index, name in enumerate(names)}
        return Question(topic or "class", labels, names)
    if not (topic := (topic or "").strip() or (names[1] if task.class_names else "")):
        raise InputError('Say the task in words, such as --config.judge.task="eyeglasses".')
    if topic.casefold() == names[0].casefold():  # the words are those of the negative class
        return Question(topic, {"yes": 0.0, "no": 1.0}, names)
    opposite = names[0] if task.names_both_sides else f"no {topic}"
    return Question(topic, {"yes": 1.0, "no": 0.0}, (opposite, topic))
