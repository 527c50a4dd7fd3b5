"""The DETECT paper's eyeglasses study (section 5), on generated faces that SigLIP labels."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from detect_jax.core.errors import require_positive
from detect_jax.core.files import file_hash
from detect_jax.core.manifest import finish_run
from detect_jax.core.overrides import require_set
from detect_jax.core.store import RunStore
from detect_jax.methods.detect.settings import Screening
from detect_jax.methods.mimicry.search import MimicrySettings, require_optimiser
from detect_jax.methods.spray.experiment import TooFewMapsError
from detect_jax.report import outline
from detect_jax.studies import paper_tables
from detect_jax.studies.faces import classifiers
from detect_jax.studies.faces.config import (
    begin_with_faces,
    detect_settings,
    face_sections,
    finished,
    on_model,
)
from detect_jax.studies.faces.page import study_finding, write_study_page
from detect_jax.studies.faces.questions import judges_compared
from detect_jax.studies.faces.smiles import smile_edits

closing_lines = outline.closing_with(study_finding)


def defaults() -> dict[str, Any]:
    """Sized for two cores. The paper has 88 and 50 seeds, all layers, and 100 x 150 for Mimicry."""
    return face_sections() | {
        "seeds": 32,
        "planted_seeds": 24,
        "table1": {"seeds": 2, "layers": "b8.conv1"},
        "table2": {"seeds": 8, "population": 20, "generations": 6},
        "spray_images": 200,
        "repair_epochs": 20,
        "answers": placeholder(str),
        "vlm": {"url": placeholder(str), "models": placeholder(object)},
    }


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    for key in ("planted_seeds", "table1.seeds", "table2.seeds", "spray_images", "repair_epochs"):
        require_positive(key, config[key])
    MimicrySettings(config.table2.population, config.table2.generations)
    require_optimiser()
    if config.vlm.url:
        require_set(config, "vlm.models", "NAME")
    pool, unseen = classifiers.split(begin_with_faces(config, store))
    models = {x: classifiers.trained(store, config, x, pool) for x in classifiers.CLASSIFIERS}

    def detect(name: str, model: str, changes: dict[str, Any]) -> RunStore:
        return finished(store, name, detect_settings(config, models[model], paper=True) | changes)

    def audit(name: str) -> RunStore:
        settings = detect_settings(config, models[name], paper=False) | {"finding_only": True}
        return finished(store, f"{name}-audit", settings)

    mining = {"oracles": "confidence"}
    changes = {"fair": {}, "frozen": mining, "planted": {"seeds": config.planted_seeds}}
    runs = {name: detect(name, name, changes[name]) for name in models}
    audits = {name: audit(name) for name in models}
    few = {"seeds": config.table1.seeds, "screening.layers": config.table1.layers, **mining}
    few |= {"judge": {"kind": "none"}, "screening.top_k": Screening.top_k}
    screened = {
        method: detect(method, "fair", few | {"screening.method": method})
        for method in paper_tables.SCREENINGS
    }
    star = {"seeds": config.table2.seeds, "oracles": "misclassification"}
    contenders = {
        "DETECT": runs["fair"],
        "DETECT*": detect("detect-star", "fair", star),
        "Mimicry": _mimicry(config, store, models["fair"]),
    }
    data = {
        "data": classifiers.data_section(store, "fair", classifiers.training_faces(pool, False)),
        "test": classifiers.data_section(store, "unseen", unseen),
    }
    repair = {"experiment": "repair", "suite": runs["fair"].path, "retest_seeds": 0, **data}
    # More seeds give other cases under the same settings, and so need another repair.
    cases = file_hash(runs["fair"].path / "cases.parquet")[:8]
    repaired = finished(
        store, f"repair-{cases}", repair | {"training.epochs": config.repair_epochs}
    )
    summary = {
        "training_faces": len(classifiers.training_faces(pool, False)),
        "accuracy": {
            x: classifiers.accuracy_by_group(model, unseen) for x, model in models.items()
        },
        "screening": {name: paper_tables.screening_row(each) for name, each in screened.items()},
        "channels_per_layer": paper_tables.channels_per_layer(runs["fair"]),
        "boundary": paper_tables.boundary_table(contenders, "Mimicry"),
        "features": [
            {"model": x, **paper_tables.features_column(each)} for x, each in runs.items()
        ],
        "audits": {
            name: each.read_json("summary.json")["finding"] for name, each in audits.items()
        },
        "smiles": {name: smile_edits(each, config.labeller) for name, each in runs.items()},
        "spray_clusters": [_spray(config, store, models[x], x) for x in ("fair", "planted")],
        "repair": repaired.read_json("summary.json"),
        "judges": judges_compared(config, store, models["frozen"]),
    }
    return finish_run(store, summary, write_study_page)


def _mimicry(config: ConfigDict, store: RunStore, model: Path) -> RunStore:
    same = detect_settings(config, model, paper=True)
    settings = {key: same[key] for key in ("generator", "judge", "first_seed")} | on_model(model)
    budget = {key: config.table2[key] for key in ("population", "generations")}
    own = {"experiment": "mimicry", "seeds": config.table2.seeds, "mimicry": budget}
    return finished(store, "mimicry", settings | own)


def _spray(config: ConfigDict, store: RunStore, model: Path, name: str) -> list[int] | None:
    own = {"experiment": "spray", "data.path": store.path / "faces", "images": config.spray_images}
    try:
        sprayed = finished(store, f"spray-{name}", on_model(model) | own)
    except TooFewMapsError:
        return None
    return sprayed.read_json("summary.json")["clusters"]
