"""The main experiment: the audit and DETECT's stages, on photos, a generator or both."""

from typing import Any

import numpy as np
import pyarrow as pa
from ml_collections import ConfigDict

from detect_jax.auditing.collecting import counter_examples
from detect_jax.auditing.finding import finding_of
from detect_jax.auditing.record import PHOTOS, own_source
from detect_jax.auditing.rules import FAILING
from detect_jax.auditing.run import Audited, audit
from detect_jax.auditing.stored import open_record
from detect_jax.core import files, hosts
from detect_jax.core.manifest import begin_run
from detect_jax.core.store import RunStore
from detect_jax.judges.config import judge_usage
from detect_jax.methods.detect import checks, page, sources
from detect_jax.methods.detect.config import MUTABLE_DETECT_KEYS, Loaded, detect_sections, load
from detect_jax.methods.detect.dry_run import preview
from detect_jax.methods.detect.estimate import estimate
from detect_jax.methods.detect.features import find_features
from detect_jax.methods.detect.pipeline import Results, detect
from detect_jax.methods.detect.projection import project
from detect_jax.methods.detect.summary import summarise
from detect_jax.methods.detect.timing import Stopwatch
from detect_jax.suite import schema
from detect_jax.suite.corrections import Corrections

defaults, closing_lines = detect_sections, page.closing_lines
_RARE = "counter_examples.csv"


def run(config: ConfigDict, store: RunStore) -> dict[str, Any]:
    loaded = load(config, store)
    context, numbers, tables = loaded.context, loaded.numbers, {}
    begin_run(store, config, loaded.identity, MUTABLE_DETECT_KEYS)
    if loaded.projected:
        fitting = (config.photos.steps, config.photos.max_error)
        tables["photos"] = fitted = project(context, loaded.projected, numbers, *fitting)
        numbers = schema.column(fitted, "seed")[schema.column(fitted, "used")]
    # A run that has been reviewed, or is extended, keeps its whole report until the next is ready.
    finding_first = config.finding_only or not (store.path / "summary.json").exists()
    # The audit of photos needs none of DETECT's stages, which then follow what it found.
    waits = loaded.is_audited and context.space is loaded.photos
    results = detect(context, numbers[:0] if waits else numbers, finding_only=finding_first)
    found, checked = None, {"judge": None, "generator": None}
    if loaded.is_audited:
        proposed, drawn = sources.proposed_by(
            context, loaded.photos, loaded.classes, results.candidates, config.first_seed
        )
        checked = checks.checked(context, results.seeds, proposed.photos, drawn)
        trusted = not (checked["judge"] and checked["judge"]["faults"])
        found = audit(context, proposed._replace(trusts_judge=trusted), context.settings.evidence)
        if waits:
            context.decided = _channel_verdicts(found)
            mined = store.read_shards("mining", "seeds", schema.SEEDS)["seed"]
            done = numbers[np.isin(numbers, mined)]
            results = detect(context, done)._replace(waiting=len(numbers) - len(done))

    def written(results: Results) -> dict[str, Any]:
        made = found.tables if found else {"features": find_features(context, results)}
        summary = summarise(results, store, tables.get("photos"), config.min_votes) | {
            "judge": judge_usage(config.judge, store),
            "searched": found and found.searched,
            "dataset": loaded.photos and sources.described(loaded.photos, loaded.classes),
            "checks": checked,
            "corrections": Corrections.read(store).count(
                made["features"].to_pylist(), own_source(config)
            ),
        }
        made = {"seeds": results.seeds, "cases": results.cases, **tables, **made}
        for name in (name for name in made if name.endswith("cases")):
            made[name] = sources.names_of(loaded.photos, made[name], context.space is loaded.photos)
        return _stored(store, made, summary, config.fail_on)

    mines = results.waiting and not config.finding_only
    if (mines or (found and found.unscored)) and hosts.is_leader() and finding_first:
        page.announce(store, written(results))
    found = found and found.with_every_photo(context)
    results = detect(context, numbers) if mines else results
    if hosts.is_leader():
        store.write_json("summary.json", written(results))
        page.write_report(store)
    hosts.wait_for_all("report")
    return store.read_json("summary.json")


def dry_run(config: ConfigDict, store: RunStore) -> list[str]:
    watch = Stopwatch()
    with watch.without_compilation():
        # The channels that are learned from photos stay in the store, for the run to find.
        loaded: Loaded = load(config, store, learning=watch.aside)
        cost = estimate(config, loaded, watch)
    return preview(loaded.context, loaded.system, len(loaded.numbers), cost)


def _channel_verdicts(found: Audited) -> dict[int, str]:
    """The audit's own, before any review. A cleared channel has none."""
    return {
        channel: "unknown" if row["run_verdict"] == "cleared" else row["run_verdict"]
        for row in found.tables["features"].to_pylist()
        if row["source"] == PHOTOS
        for channel in row["channels"]
    }


def _stored(
    store: RunStore, tables: dict[str, pa.Table], summary: dict[str, Any], fail_on: str | None
) -> dict[str, Any]:
    """Writes the tables, and gives the summary with its finding."""
    for name, table in tables.items():
        store.write_table(name, table)
    finding = finding_of(record := open_record(store, summary))
    if "image_scores" in tables:
        rare = counter_examples(record, tables["image_scores"]).to_pylist()
        (store.path / _RARE).unlink(missing_ok=True)
        if rare:
            files.write_csv(store.path / _RARE, rare)
    verdict = {"passed": finding.level not in FAILING[fail_on]} if fail_on else {}
    return {"finding": finding._asdict(), **verdict, **summary}
