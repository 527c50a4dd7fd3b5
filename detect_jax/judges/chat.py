"""Asks an OpenAI-compatible endpoint about images: concurrently, once each, within a budget."""

import base64
import io
import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from detect_jax.core.errors import InputError
from detect_jax.core.http_client import JsonClient
from detect_jax.data import png
from detect_jax.judges.answer_cache import AnswerCache
from detect_jax.judges.replies import Reply, reply_in

KEY_VARIABLE = "DETECT_JAX_JUDGE_KEY"
MOST_REPLY_BYTES = 2**22
_PANEL = 384  # pixels; a model's own preprocessing may blur a smaller image or refuse it


class Chat:
    """One model at one endpoint.

    Args:
        fields: Of every request, such as the model's name.
        max_calls: Counts the stored calls of earlier attempts too.
    """

    def __init__(
        self,
        client: JsonClient,
        fields: dict[str, Any],
        cache: AnswerCache,
        concurrency: int,
        max_calls: int | None,
    ) -> None:
        self._client, self._fields, self._cache = client, fields, cache
        self._concurrency, self._max_calls = concurrency, max_calls
        self._calls, self._lock = len(cache), threading.Lock()

    def ask(self, prompt: str, pictures: Sequence[Sequence[np.ndarray]]) -> list[Reply]:
        """A reply for each picture, whose panels [h, w, c] are laid side by side."""
        head = json.dumps([self._fields, prompt]).encode()
        keys = [head + b"".join(map(png.pixel_hash, panels)) for panels in pictures]
        failed = threading.Event()

        def answer(item: tuple[bytes, Sequence[np.ndarray]]) -> Any:
            if failed.is_set():
                return None
            try:
                return self._cache.get(item[0]) or self._call(prompt, *item)
            except BaseException:
                failed.set()
                raise

        distinct = dict(zip(keys, pictures, strict=True))
        # Leaving the pool waits for the calls in flight, so that their answers are stored.
        with ThreadPoolExecutor(self._concurrency) as pool:
            replies = dict(zip(distinct, pool.map(answer, distinct.items()), strict=True))
        return [Reply(*replies[key]) for key in keys]

    def _call(self, prompt: str, key: bytes, panels: Sequence[np.ndarray]) -> Reply:
        with self._lock:
            if self._max_calls is not None and self._calls >= self._max_calls:
                raise InputError(
                    f"The judge's budget of {self._max_calls:,} calls is spent. Its answers are "
                    "kept: raise judge.max_calls, and the same command resumes."
                )
            self._calls += 1
        image = {"type": "image_url", "image_url": {"url": _data_uri(panels)}}
        message = {"role": "user", "content": [image, {"type": "text", "text": prompt}]}
        body = {**self._fields, "messages": [message], "stream": False}
        started = time.perf_counter()
        completion = self._client.request("/chat/completions", body)
        if not completion.get("choices"):
            raise InputError(
                f"{self._client.url} did not reply with a chat completion. judge.url should be "
                "the address that ends in /v1."
            )
        reply, seconds = reply_in(completion), time.perf_counter() - started
        self._cache.put(
            key,
            reply,
            input_tokens=_tokens(completion, "prompt_tokens"),
            output_tokens=_tokens(completion, "completion_tokens"),
            seconds=seconds,
        )
        return reply


def _tokens(completion: dict[str, Any], name: str) -> int:
    usage = completion.get("usage")
    count = usage.get(name) if isinstance(usage, dict) else 0
    return count if isinstance(count, int) and 0 <= count < 2**40 else 0


def _data_uri(panels: Sequence[np.ndarray]) -> str:
    height, width = panels[0].shape[:2]
    scaled = [max(_PANEL * side // max(height, width), 1) for side in (width, height)]
    size = (scaled[0], scaled[1])
    sheet, buffer = Image.new("RGB", (size[0] * len(panels), size[1])), io.BytesIO()
    for place, panel in enumerate(panels):
        resized = png.to_picture(panel).resize(size, Image.Resampling.BICUBIC)
        sheet.paste(resized, (place * size[0], 0))
    sheet.save(buffer, "PNG", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
