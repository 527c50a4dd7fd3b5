"""A picture's caption follows the way in which its edit goes."""

from detect_jax.auditing.naming import Wording
from detect_jax.methods.detect.opening import edit_caption


def captions(wording):
    return [edit_caption({"edit_shows": wording.shown_by(way)}) for way in (1, -1)]


def test_a_name_with_two_sides_gives_the_one_that_is_shown():
    wording = Wording("a smile", "words", "a frown", "a smile")
    assert captions(wording) == ["Edited: a smile", "Edited: a frown"]


def test_a_picture_that_undoes_the_named_change_says_so():
    wording = Wording("a frown turning into a smile", "judge", "less", "more")
    assert captions(wording) == ["Edited", "Edited: the reverse change"]
