import re
import typing

from detect_jax.encoders import vocabulary
from detect_jax.encoders.siglip import Siglip


def test_it_is_broad_and_no_two_phrases_are_one_to_siglip():
    texts = [re.sub(r"^an? |[^a-z0-9 ]", "", each.text.lower()) for each in vocabulary.phrases()]
    assert len(set(texts)) == len(texts) >= 2000
    groups = vocabulary.groups()
    assert len({group.name for group in groups}) == len(groups)
    assert {group.place for group in groups} == set(typing.get_args(vocabulary.Place))
    assert {"scenes", "objects", "people", "clinical artefacts"} <= {each.kind for each in groups}


def test_groups_are_well_formed():
    for group in vocabulary.groups():
        assert group.template in ("a photo of {}", "a photo with {}"), group.name
        assert 2 <= len(group.phrases) <= (12 if group.alternatives else 50), group.name
        assert all(re.fullmatch(r"[\w'-]+( [\w'-]+){0,7}", x) for x in group.phrases), group.name


def test_prompts_follow_the_phrases_and_embed(siglip_folder):
    (group,) = (group for group in vocabulary.groups() if "blond hair" in group.phrases)
    assert (group.name, group.place, group.alternatives) == ("hair colour", "subject", True)
    prompts = [each.prompt for each in vocabulary.phrases() if each.group is group]
    assert tuple(prompts) == group.prompts and "a photo with blond hair" in prompts
    assert len({row.tobytes() for row in Siglip(siglip_folder).texts(prompts)}) == len(prompts)
