"""Which columns of a table are labels, and which says the split."""

from collections.abc import Sequence

from detect_jax.core import guesses
from detect_jax.core.errors import InputError
from detect_jax.core.words import plain
from detect_jax.data import splits
from detect_jax.data.answers import NO, NO_ANSWER, YES
from detect_jax.data.dataset import index_of
from detect_jax.data.image_names import is_label, is_row_numbers
from detect_jax.data.label_lists import is_structure
from detect_jax.data.label_rows import LabelRows

ANNOTATION_ID = "annotation_id"  # marks an export of Label Studio
_BOOKKEEPING = {ANNOTATION_ID, "id", "annotator", "created_at", "updated_at", "lead_time"}
_BOOKKEEPING |= {"agreement", "history"}
_SPLIT_TITLES = ("split", "set", "subset", "partition", "usage")


def split_column(table: LabelRows) -> int | None:
    for column, title in enumerate(table.titles):
        if plain(title) in _SPLIT_TITLES and all(map(splits.kind_of, table.words[column])):
            return column
    return None


def named_columns(table: LabelRows, names: Sequence[str]) -> tuple[list[int], list[str]]:
    """The columns with these titles, and the names that are no title."""
    columns, others = [], []
    for name in names:
        try:
            columns.append(index_of(name, table.titles, "label column"))
        except InputError:
            others.append(name)
    return columns, others


def default_columns(table: LabelRows, *, is_given: bool) -> list[int]:
    """Those to read if the user names none.

    Args:
        is_given: As a label table. One that merely lies with the images may hold only captions.
    """
    titles, words, by_split = table.titles, table.words, split_column(table)
    skipped = _BOOKKEEPING if ANNOTATION_ID in titles else ()
    # A column without a title is a spreadsheet's margin, or a data frame's row numbers.
    rest = [c for c, title in enumerate(titles) if title and title not in skipped and c != by_split]
    rest = [column for column in rest if not any(map(is_structure, words[column]))]
    unique = [column for column in rest if len(words[column]) == len(table.rows)]
    rest = [c for c in rest if c not in unique or plain(titles[c]) != "id"]
    counters = [column for column in unique if is_row_numbers(titles[column])]
    rest = [column for column in rest if column not in counters] or rest
    if not is_given:
        rest = [c for c in rest if is_stated(table, c) or _repeats(words[c], len(table.rows))]
    labels = [column for column in rest if is_stated(table, column)]
    labels = [column for column in labels if titles[column] in table.class_names] or labels
    if len(rest) > 1 == len(labels) and (
        table.class_names or any(words[column] - YES - NO - NO_ANSWER for column in rest)
    ):
        guesses.note(
            f"The column {titles[labels[0]]!r} of {table.short_name} is taken for the label; "
            "data.columns names others."
        )
        return labels
    return rest


def is_stated(table: LabelRows, column: int) -> bool:
    """Whether the file itself calls this column a label."""
    return is_label(table.titles[column]) or table.titles[column] in table.class_names


def _repeats(words: set[str], rows: int) -> bool:
    """Classes and lists do; captions, addresses and measurements do not."""
    is_list = any(word.startswith("[") or "|" in word for word in words)
    return bool(words - NO_ANSWER) and (is_list or len(words) <= rows / 2 + 1)
