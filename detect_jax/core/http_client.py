"""JSON over HTTP to an address that the user named, with bounded patience."""

import json
import os
import random
import time
from typing import Any
from urllib.parse import urlsplit

import httpx

from detect_jax.core.errors import InputError, first_line, require_positive

MOST_REPLY_BYTES = 2**28
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0  # seconds
_TRANSIENT = (408, 409, 425, 429)  # and all of 5xx


class _TransientError(Exception):
    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


def is_url(value: Any) -> bool:
    return isinstance(value, str) and value.lower().startswith(("http://", "https://"))


def require_plain_url(url: str, key_variable: str) -> None:
    """An address is stored with the run, so it may hold no secret."""
    try:
        parts = urlsplit(url)
        valid = is_url(url) and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("An address must look like http://HOST:PORT/PATH; correct it.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"The address of {parts.hostname} holds a password or a query, which would be stored. "
            f"Remove that, and put the key in the environment variable {key_variable}."
        )


class JsonClient:
    """Follows no redirect, so the key and the images go to the named host alone."""

    def __init__(
        self,
        url: str,
        key_variable: str,
        timeout: float,
        retries: int,
        most_bytes: int = MOST_REPLY_BYTES,
    ) -> None:
        require_plain_url(url, key_variable)
        require_positive("timeout", timeout)
        require_positive("retries", retries, or_zero=True)
        self.url, self._key_variable, self._retries = url.rstrip("/"), key_variable, retries
        self._key, self._most_bytes = os.environ.get(key_variable, "").strip(), most_bytes
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds characters that no key has; set it again.")
        # An uncompressed reply can be counted as it arrives.
        headers = {"Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client, self._timeout = httpx.Client(headers=headers, timeout=timeout), timeout

    def request(self, path: str, body: Any = None) -> dict[str, Any]:
        """POSTs `body`, or GETs without one."""
        for attempt in range(self._retries + 1):
            try:
                return self._once(path, body)
            except _TransientError as error:
                problem = error
            if attempt < self._retries:
                # Jitter keeps concurrent callers from coming back together.
                backoff = _FIRST_WAIT * 2 ** min(attempt, 10) * random.uniform(0.75, 1.25)
                time.sleep(min(backoff if problem.wait is None else problem.wait, _LONGEST_WAIT))
        raise InputError(
            f"{self.url} failed {self._retries + 1} times ({problem}). Check the server and the "
            "time-out; the same command then resumes."
        )

    def _once(self, path: str, body: Any) -> dict[str, Any]:
        method, deadline = "GET" if body is None else "POST", time.monotonic() + self._timeout
        content = bytearray()
        try:
            with self._client.stream(method, self.url + path, json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > self._most_bytes:
                        raise InputError(
                            f"{self.url} replied with more than {self._most_bytes:,} bytes; "
                            "check the address, or ask about fewer images at once."
                        )
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the reply took too long")
        except httpx.RequestError as error:
            raise _TransientError(f"{type(error).__name__}: {self._safe(error)}") from error
        return self._reply(response, bytes(content))

    def _reply(self, response: httpx.Response, content: bytes) -> dict[str, Any]:
        try:
            reply = json.loads(content)
        except (ValueError, RecursionError):
            reply = None
        if response.status_code == 200 and isinstance(reply, dict) and not reply.get("error"):
            return reply
        status, text = response.status_code, content[:2000].decode(errors="replace")
        problem = f"HTTP {status}: {self._safe(' '.join(text.split()) or 'an empty reply')}"
        if status == 200 or status in _TRANSIENT or status >= 500:
            after = response.headers.get("Retry-After", "")
            raise _TransientError(problem, float(after) if after.isdecimal() else None)
        mend = f"Set {self._key_variable}." if status in (401, 403) else "Check the address."
        raise InputError(f"{self.url} refused the request ({problem}). {mend}")

    def _safe(self, complaint: Any) -> str:
        """Some servers quote the key back."""
        text = str(complaint).replace(self._key, "[key]") if self._key else str(complaint)
        return "".join(filter(str.isprintable, first_line(Exception(text))))
