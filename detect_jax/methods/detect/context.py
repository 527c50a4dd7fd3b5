"""What the stages of a DETECT run share."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa

from detect_jax.auditing.outlines import while_intact
from detect_jax.core.batches import slices
from detect_jax.core.graded import graded_values
from detect_jax.data import png
from detect_jax.engine.prober import Prober
from detect_jax.engine.reduced_images import ReducedImages
from detect_jax.methods.detect.settings import RANGE, DetectSettings
from detect_jax.spaces.base import EditSpace
from detect_jax.spaces.edits import Edits, select
from detect_jax.spaces.generator import LatentSpace
from detect_jax.suite import schema
from detect_jax.suite.cases import Oracle, record
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds

_PIXELS_AT_ONCE = 2**23
_USUAL = 16
_NATURAL = (-3, 3)  # standard deviations from the mean


@dataclasses.dataclass(kw_only=True)
class Context(Harness):
    """The harness, with an edit space and the one Prober that answers its edits."""

    space: EditSpace
    prober: Prober
    settings: DetectSettings
    labels: np.ndarray | None = None  # the data's, by seed number
    reduced: ReducedImages | None = None  # of a generator that is larger than the model needs
    has_labelled_photos: bool = False
    decided: dict[int, str] | None = None  # the audit's verdicts, on the channels of photos

    @property
    def spent(self) -> int:
        return self.queries + self.prober.queries

    @functools.cached_property
    def units(self) -> np.ndarray:
        """[channels]: the raw size of a step of one."""
        if self.settings.units == "raw":
            return np.ones(self.space.channels.channels, np.float32)
        return self.space.deviations()

    @property
    def is_sparing(self) -> bool:
        """Whether unlikely cases are left untried, since joint edits decide the run."""
        settings = self.settings
        is_judged = self.judge is not None or self.has_labelled_photos
        is_joint = is_judged and settings.uses("confidence") and not settings.paper
        # A raw step goes too far for a slope to foretell its end.
        return is_joint and settings.units == RANGE and not settings.exhaustive

    @property
    def shortlists(self) -> bool:
        """Whether later seeds are screened only on the channels that moved the earlier ones."""
        settings = self.settings
        return settings.screening.method == "finite_difference" and not settings.exhaustive

    def room(self, styles: np.ndarray) -> np.ndarray | None:
        """[n, channels, 2]: how far down and up a generator's channels stay in their range."""
        if self.settings.units != RANGE:
            return None
        assert isinstance(self.space, LatentSpace)
        ends = self.space.natural_styles.mean(axis=0)[:, None] + np.outer(self.units, _NATURAL)
        return np.maximum((ends - styles[..., None]) * (-1, 1), 0).astype(np.float32)

    def labels_of(self, numbers: np.ndarray) -> np.ndarray:
        """[n], with NaN where the data give none."""
        return np.full(len(numbers), np.nan) if self.labels is None else self.labels[numbers]

    def as_saved(self, styles: np.ndarray, edits: Edits | None = None) -> np.ndarray:
        """Rendered images [n, h, w, c] in [0, 1], as their files would hold them."""
        return png.as_saved(self.prober.render(styles, edits))

    def pictures(self, styles: np.ndarray, edits: Edits | None = None) -> np.ndarray:
        """uint8 [n, h, w, c], and no larger than the model and a reader need them."""
        if self.reduced is None:
            return png.to_bytes(self.prober.render(styles, edits))
        if edits is not None:
            styles = styles[edits.seed]
            styles[np.arange(len(styles)), edits.channel] += edits.delta
        return self.reduced(styles)

    @functools.cached_property
    def usual_margin(self) -> float:
        """On the same seeds in every run, so that no seed's result depends on the others."""
        assert isinstance(self.space, LatentSpace)
        styles = dataclasses.replace(self.space, projected=None).styles(np.arange(_USUAL))
        values = graded_values(
            self.system, self.task, self.pictures(styles) / np.float32(255), None
        )
        return float(np.nanmedian(self.task.margin(values, self.task.reference(values))))

    def ask(self, images: np.ndarray, truths: np.ndarray | None = None) -> np.ndarray:
        """In float32 and outside the fast path. Few images come at once, so batches stay small."""
        self.queries += len(images)
        return self.counted(graded_values(self.system, self.task, images, truths))

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Notes how many rows hold NaN."""
        self.not_finite += int(np.isnan(values).any(axis=1).sum())
        return values

    def record_edits(
        self, seeds: Seeds, edits: Edits, oracle: str, holds: Oracle, spent: np.ndarray
    ) -> tuple[pa.Table, np.ndarray]:
        """The cases of the edits that satisfy the oracle, and which they were as bool [edits]."""
        tables, kept = [schema.CASES.empty_table()], np.zeros(len(edits.seed), bool)
        (height, width, _), channels = self.space.image_shape, self.space.channels
        for part in slices(len(kept), max(_PIXELS_AT_ONCE // (height * width), 1)):
            some = select(edits, part)
            groups, places = channels.locate(some.channel)
            layers = np.array(channels.names, object)[groups]
            stems = [
                f"{layer}_{place}_{oracle}" for layer, place in zip(layers, places, strict=True)
            ]
            origins = seeds.rows(some.seed)
            table, rows, _ = record(
                self,
                origins,
                self.prober.render(seeds.styles, some),
                while_intact(holds, origins.images) if self.settings.units == RANGE else holds,
                stems.__getitem__,
                layer=layers,
                channel=some.channel,
                layer_channel=places,
                delta=some.delta,
                oracle=oracle,
                evaluations=spent[part],
            )
            tables.append(table)
            kept[part.start + rows] = True
        return pa.concat_tables(tables), kept
