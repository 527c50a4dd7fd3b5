"""Turns edits into test cases. Every number of a case is measured on its PNG file."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from detect_jax.core.batches import slices
from detect_jax.core.tasks import Reference
from detect_jax.data import png
from detect_jax.methods.detect.context import Context, Seeds, original_path
from detect_jax.metrics.image import image_distance, ms_ssim
from detect_jax.spaces.edits import Edits, select
from detect_jax.suite import schema

_PIXELS_AT_ONCE = 2**23

# Whether values [n, k], measured on the files, still satisfy the oracle.
Oracle = Callable[[np.ndarray, Reference], np.ndarray]


def through_png(images: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """The images' files, and the pixels that anyone will read from them."""
    with ThreadPoolExecutor() as pool:  # zlib releases the interpreter's lock
        contents = list(pool.map(png.encode, images))
        return contents, np.reshape(list(pool.map(png.decode, contents)), images.shape)


def record(
    context: Context,
    seeds: Seeds,
    edits: Edits,
    oracle_name: str,
    oracle: Oracle,
    evaluations: np.ndarray,
) -> tuple[pa.Table, np.ndarray]:
    """Saves the edits that satisfy the oracle, and returns their cases and which they were."""
    tables, kept = [schema.CASES.empty_table()], np.zeros(len(edits.seed), bool)
    height, width, _ = context.space.image_shape
    for part in slices(len(kept), max(_PIXELS_AT_ONCE // (height * width), 1)):
        contents, images = through_png(context.prober.render(seeds.styles, select(edits, part)))
        values = context.ask(images)
        kept[part] = oracle(values, seeds.before.rows(edits.seed[part]))
        rows = np.flatnonzero(kept[part])
        if len(rows):
            chosen = select(select(edits, part), rows)
            columns = _measure(context, seeds.rows(chosen.seed), images[rows], values[rows])
            columns["valid"] = context.is_valid and context.is_valid(images[rows])
            columns |= _save(context, seeds, chosen, oracle_name, [contents[row] for row in rows])
            tables.append(
                schema.table(schema.CASES, evaluations=evaluations[part][rows], **columns)
            )
    return pa.concat_tables(tables), kept


def _measure(context: Context, seeds: Seeds, images: np.ndarray, values: np.ndarray) -> dict:
    task = context.task
    margin = task.margin(values, seeds.before)
    return {
        "score_before": seeds.before.score,
        "score_after": task.score(values, seeds.before),
        "effect": task.effect(values, seeds.before),
        "prediction_before": seeds.prediction,
        "prediction_after": task.predict(values),
        "flipped": margin < 0,
        "boundary_distance": np.abs(margin),
        "ms_ssim": ms_ssim(seeds.images, images),
        "image_distance": image_distance(seeds.images, images),
    }


def _save(
    context: Context, seeds: Seeds, edits: Edits, oracle_name: str, contents: list[bytes]
) -> dict:
    space, numbers = context.space.channels, seeds.number[edits.seed]
    layers, places = space.locate(edits.channel)
    names = [space.names[layer] for layer in layers]
    paths = [
        f"images/{seed:06d}/{name}_{place}_{oracle_name}.png"
        for seed, name, place in zip(numbers, names, places, strict=True)
    ]
    for path, content in zip(paths, contents, strict=True):
        context.store.write_bytes(path, content)
    return {
        "seed": numbers,
        "layer": names,
        "channel": edits.channel,
        "layer_channel": places,
        "delta": edits.delta,
        "oracle": oracle_name,
        "image": paths,
        "original": [original_path(seed) for seed in numbers],
    }
