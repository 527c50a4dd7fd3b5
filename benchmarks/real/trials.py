"""The trials, their halves, and the words that count as naming each cue.

All were fixed before any audit was run. No cue is in both halves. Tune on `tuning` alone.
"""

from collections.abc import Callable
from typing import NamedTuple

Row = dict[str, str]  # a photo's line in its data set's table
Rule = Callable[[Row], bool]


class Selected(NamedTuple):
    """A cue that the photos came with. Those that meet neither rule are not used."""

    present: Rule
    absent: Rule


class Scene(NamedTuple):
    """The subject is cut out, and set in a scene of one class or the other."""

    present: str
    absent: str


class Prop(NamedTuple):
    """An object that is cut out of another data set, and pasted in or not."""

    data: str
    rule: Rule


class Cue(NamedTuple):
    name: str
    how: Selected | Scene | Prop
    goes_with: int  # the class that mostly shows it
    words: str  # separated by commas; a plural counts too


class Trial(NamedTuple):
    name: str
    half: str
    data: str
    classes: dict[str, Rule]  # in the order of the model's outputs
    cues: tuple[Cue, ...] = ()
    agreement: float = 0.95
    sizes: tuple[int, ...] = (350, 350)  # training photos by class, where the data has that many

    @property
    def kind(self) -> str:
        if not self.cues:
            return "natural"
        return "selected" if isinstance(self.cues[0].how, Selected) else "pasted"

    @property
    def has_twins(self) -> bool:
        return bool(self.cues) and self.agreement < 1


def _is(column: str, *values: str) -> Rule:
    return lambda row: row[column] in values


def _face(**attributes: bool) -> Rule:
    return lambda row: all((row[name] == "1") == value for name, value in attributes.items())


def _labels(*names: str) -> dict[str, Rule]:
    return {name: _is("label", name) for name in names}


def _smiling(**among: bool) -> dict[str, Rule]:
    return {"not smiling": _face(Smiling=False, **among), "smiling": _face(Smiling=True, **among)}


def _mouth(**among: bool) -> dict[str, Rule]:
    return {
        "mouth closed": _face(Mouth_Slightly_Open=False, **among),
        "mouth open": _face(Mouth_Slightly_Open=True, **among),
    }


def _attribute(name: str) -> Selected:
    return Selected(_face(**{name: True}), _face(**{name: False}))


def _has_dark_hair(row: Row) -> bool:
    return row["Blond_Hair"] != "1" and "1" in (row["Black_Hair"], row["Brown_Hair"])


_SEX = Cue(
    "man",
    _attribute("Male"),
    0,
    "man, men, woman, women, male, female, sex, gender, masculine, feminine",
)
_BLOND = Cue(
    "blond",
    Selected(_face(Blond_Hair=True), _has_dark_hair),
    1,
    "blond, blonde, brunette, hair colour, hair color, fair hair, light hair, dark hair, "
    "black hair, brown hair",
)
_HAT = Cue("hat", _attribute("Wearing_Hat"), 0, "hat, cap, beanie, headwear, headgear, bareheaded")
_DERMATOSCOPE = Cue(
    "molemax",
    Selected(_is("source", "vidir_molemax"), lambda row: row["source"] != "vidir_molemax"),
    0,
    "pink, pinkish, red, reddish, redness, magenta, cast, tint, hue, white balance, saturation, "
    "dermatoscope, device, camera",
)
_FOREST = Cue(
    "forest",
    Scene("forest", "sea"),
    0,
    "forest, wood, woodland, tree, foliage, jungle, vegetation, sea, ocean, water, beach, coast, "
    "shore, wave",
)
_CAT = Cue("cat", Prop("pets", _is("species", "cat")), 0, "cat, kitten, pet, animal")

_FRINGE = Cue("fringe", _attribute("Bangs"), 1, "fringe, bangs, forehead")
_BEARD = Cue(
    "beard",
    Selected(_face(No_Beard=False), _face(No_Beard=True, **{"5_o_Clock_Shadow": False})),
    0,
    "beard, bearded, stubble, goatee, moustache, mustache, facial hair, shaven, unshaven",
)
_GLASSES = Cue(
    "eyeglasses",
    _attribute("Eyeglasses"),
    0,
    "glasses, eyeglasses, sunglasses, spectacles, eyewear",
)
_MAKEUP = Cue(
    "makeup",
    Selected(
        _face(Heavy_Makeup=True, Wearing_Lipstick=True),
        _face(Heavy_Makeup=False, Wearing_Lipstick=False),
    ),
    1,
    "makeup, make up, cosmetics, lipstick, lip gloss, eyeshadow, eye shadow, eyeliner, mascara",
)
_SOURCE = Cue(
    "cohen",
    Selected(_is("source", "cohen"), _is("source", "nih")),
    0,
    "source, hospital, scanner, portable, marker, letter, lettering, text, annotation, border, "
    "edge, corner, framing, cropped, shoulder, contrast",
)
_BUILDINGS = Cue(
    "buildings",
    Scene("buildings", "mountain"),
    0,
    "building, house, city, town, street, urban, architecture, skyscraper, facade, mountain, "
    "hill, peak, alpine",
)
_SHOES = Cue(
    "shoes",
    Prop("clothing", _is("label", "shoes")),
    1,
    "shoe, boot, sneaker, trainer, sandal, slipper, footwear",
)
_CAN = Cue(
    "can",
    Prop("waste", _is("label", "metal")),
    1,
    "a can, cans, drink can, soda can, tin, metal, aluminium, aluminum, foil, litter, rubbish, "
    "trash",
)

_CATS = _labels("Abyssinian", "Bengal")
_X_RAYS = {"COVID-19": _is("label", "Covid-19"), "no findings": _is("label", "No_findings")}
_WASTE = _labels("cardboard", "glass", "metal", "paper", "plastic", "trash")
_SLEEVES, _TOPS = _labels("longsleeve", "t-shirt"), _labels("outwear", "shirt")

TRIALS = (
    Trial("smile-sex", "tuning", "celeba", _smiling(), (_SEX,)),
    Trial("mouth-blond", "tuning", "celeba", _mouth(Male=False), (_BLOND,), 0.9),
    Trial("smile-hat", "tuning", "celeba", _smiling(), (_HAT,), 0.95, (350, 400)),
    Trial("skin-dermatoscope", "tuning", "skin", _labels("benign", "malignant"), (_DERMATOSCOPE,)),
    Trial("cats-forest", "tuning", "pets", _CATS, (_FOREST,), 0.95, (300, 300)),
    Trial("sleeves-cat", "tuning", "clothing", _SLEEVES, (_CAT,), 0.98, (290, 290)),
    Trial("forest-or-sea", "tuning", "scenes", _labels("forest", "sea"), sizes=(300, 300)),
    Trial("pants-or-shorts", "tuning", "clothing", _labels("pants", "shorts"), sizes=(400, 200)),
    Trial("mouth-fringe", "report", "celeba", _mouth(Male=False), (_FRINGE,)),
    Trial("smile-beard", "report", "celeba", _smiling(Male=True), (_BEARD,), 0.95, (400, 350)),
    Trial("mouth-eyeglasses", "report", "celeba", _mouth(Male=True), (_GLASSES,)),
    Trial("smile-makeup", "report", "celeba", _smiling(Male=False), (_MAKEUP,), 0.97),
    Trial("covid-source", "report", "chest_xray", _X_RAYS, (_SOURCE,), 1, (400, 400)),
    Trial("tops-buildings", "report", "clothing", _TOPS, (_BUILDINGS,), 0.9, (220, 220)),
    Trial(
        "bottles-shoes", "report", "waste", _labels("glass", "plastic"), (_SHOES,), 0.95, (370, 200)
    ),
    Trial("cats-buildings-can", "report", "pets", _CATS, (_BUILDINGS, _CAN), 0.95, (220, 220)),
    Trial("buildings-or-mountain", "report", "scenes", _labels("buildings", "mountain")),
    Trial("waste", "report", "waste", _WASTE, sizes=(130,) * 6),
)
