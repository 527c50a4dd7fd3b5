"""Whether a run's spurious edits are smiles, measured apart from the names on its cards."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from detect_jax.core.store import RunStore
from detect_jax.judges import siglip
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.studies.faces.labelling import SURE, attribute_logits
from detect_jax.suite.schema import column

_CLEAR_CHANGE = 2 * SURE  # in SigLIP's smile logit: from a sure no to a sure yes


def smile_edits(run: RunStore, labeller: str) -> dict[str, Any]:
    """Of the edits that moved the model and were voted irrelevant, those that change the smile."""
    cases = run.read_table("cases").filter(pc.field("vote") == "irrelevant")
    smiles, tested = np.zeros(0, bool), run.read_json("summary.json")["seeds"]["tested"]
    if len(cases):
        embedder = siglip.Embedder(labeller, AnswerCache(run.path))  # the judge has seen them all
        before, after = (
            attribute_logits(embedder, [run.inside(x) for x in cases[key].to_pylist()])["smile"]
            for key in ("original", "image")
        )
        smiles = np.abs(after - before) >= _CLEAR_CHANGE
    spurious = smiles & (column(cases, "verdict") == "spurious")
    return {
        "irrelevant_edits": len(cases),
        "smile_edits": int(smiles.sum()),
        "seeds": share_with_interval(len(set(column(cases, "seed")[smiles])), tested),
        "spurious_channels": sorted(set(column(cases, "channel")[spurious].tolist())),
    }
