"""JSON over HTTP to an address that the user named, with bounded patience."""

import functools
import ipaddress
import json
import logging
import os
import random
import re
import threading
import time
import urllib.request
from concurrent.futures import CancelledError
from typing import Any
from urllib.parse import urlsplit

import httpx

from detect_jax.core.errors import InputError, first_line, require_positive

MOST_REPLY_BYTES = 2**28
# KServe's binary extension: bytes follow the JSON, and a header says where that ends.
BINARY_PART, _JSON_LENGTH = "binary part", "Inference-Header-Content-Length"
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0  # seconds
_RATE_WINDOW = 65.0  # rate limits count by the minute
_TRANSIENT = (408, 409, 425, 429)  # and all of 5xx
_AZURE_QUERY = re.compile(r"api-version=[\w.-]{1,40}")

logger = logging.getLogger(__name__)


class Refused(InputError):
    """A server's final no. `text` is the start of its reply, and `problem` is fit to be shown."""

    url: str
    status: int
    text: str
    problem: str

    def with_mend(self, mend: str) -> InputError:
        return InputError(f"{self.url} refused the request ({self.problem}). {mend}")


class _TransientError(Exception):
    def __init__(self, message: str, wait: float | None = None, is_rate: bool = False) -> None:
        super().__init__(message)
        self.wait, self.is_rate = wait, is_rate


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
    if "@" in parts.netloc or (parts.query and not _AZURE_QUERY.fullmatch(parts.query)):
        raise InputError(
            f"The address of {parts.hostname} holds a password or a query, which would be stored. "
            f"Remove that, and put the key in the environment variable {key_variable}."
        )


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address


def _route(url: str) -> tuple[httpx.HTTPTransport, str]:
    """Through the environment's proxy, unless `url` is on this machine; and words that name it."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    host, address = parts.hostname or "", proxies.get(parts.scheme) or proxies.get("all")
    if not address or _is_this_machine(host) or urllib.request.proxy_bypass(parts.netloc):
        return httpx.HTTPTransport(), ""
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
        transport = httpx.HTTPTransport(proxy=proxy)
    except (ValueError, httpx.InvalidURL, ImportError) as error:
        cause = "needs the package socksio" if isinstance(error, ImportError) else "is no address"
        raise InputError(
            f"The proxy in {parts.scheme.upper()}_PROXY or ALL_PROXY {cause}. Mend that, or add "
            f"{host} to NO_PROXY."
        ) from None  # the library's message may quote the proxy's password
    through = f" through the proxy {proxy.url.netloc.decode()}"
    _announce(host, through, parts.scheme == "https")
    return transport, through


@functools.cache
def _announce(host: str, through: str, is_encrypted: bool) -> None:
    sees = "" if is_encrypted else ", which can read the key and the images"
    logger.warning("Requests to %s go%s%s. NO_PROXY=%s goes direct.", host, through, sees, host)


class JsonClient:
    """Follows no redirect, so the key and the images go to the named host and its proxy alone."""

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
        url, mark, query = url.partition("?")
        self.url, self._query = url.rstrip("/"), mark + query
        self._key_variable, self._retries = key_variable, retries
        self._key, self._most_bytes = os.environ.get(key_variable, "").strip(), most_bytes
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_variable} holds characters that no key has; set it again.")
        # An uncompressed reply can be counted as it arrives.
        headers = {"Accept-Encoding": "identity"}
        if self._key and query and not self._key.startswith("eyJ"):  # Azure's key, not a token
            headers["api-key"] = self._key
        elif self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        transport, self._through = _route(url)
        self._client = httpx.Client(headers=headers, timeout=timeout, transport=transport)
        self._timeout = timeout

    def request(
        self,
        path: str,
        body: Any = None,
        *,
        give_up: threading.Event | None = None,
        binary_part: bytes = b"",
    ) -> dict[str, Any]:
        """POSTs `body`, or GETs without one. `give_up` ends a wait with a CancelledError."""
        for attempt in range(self._retries + 1):
            try:
                return self._once(path, body, binary_part)
            except _TransientError as error:
                problem = error
            pause = self._pause(problem, attempt) if attempt < self._retries else 0
            if (give_up or threading.Event()).wait(pause):
                raise CancelledError
        mend = "its rate limit and your quota" if problem.is_rate else "the server and the time-out"
        raise InputError(
            f"{self.url} failed {self._retries + 1} times{self._through} ({problem}). Check "
            f"{mend}; the same command then resumes."
        )

    def _pause(self, problem: _TransientError, attempt: int) -> float:
        if problem.wait is not None:
            return min(problem.wait, 2 * _RATE_WINDOW)
        growth = 2 ** min(attempt, 10)
        if problem.is_rate:  # all the pauses together outlast the window
            pause = _RATE_WINDOW * growth / (2 ** min(self._retries, 11) - 1)
        else:
            pause = min(_FIRST_WAIT * growth, _LONGEST_WAIT)
        return pause * random.uniform(1, 1.25)  # or concurrent callers would come back together

    def _once(self, path: str, body: Any, binary_part: bytes) -> dict[str, Any]:
        method, deadline = "GET" if body is None else "POST", time.monotonic() + self._timeout
        content, sent = bytearray(), dict[str, Any](json=body)
        if binary_part:
            text = json.dumps(body).encode()
            headers = {_JSON_LENGTH: str(len(text)), "Content-Type": "application/octet-stream"}
            sent = {"content": text + binary_part, "headers": headers}
        try:
            with self._client.stream(method, self.url + path + self._query, **sent) as response:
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
            end = int(response.headers.get(_JSON_LENGTH, len(content)))
            reply = json.loads(content[:end])
        except (ValueError, RecursionError):
            reply = None
        if response.status_code == 200 and isinstance(reply, dict) and not reply.get("error"):
            return reply | ({BINARY_PART: content[end:]} if content[end:] else {})
        status, text = response.status_code, content[:2000].decode(errors="replace")
        problem = f"HTTP {status}: {self._safe(' '.join(text.split()) or 'an empty reply')}"
        if status == 200 or status in _TRANSIENT or status >= 500:
            after = response.headers.get("Retry-After", "")
            wait = float(after) if re.fullmatch(r"\d{1,9}(\.\d*)?", after) else None
            raise _TransientError(problem, wait, status == 429)
        problem += f",{self._through}" if self._through else ""
        mend = f"Set {self._key_variable}." if status in (401, 403) else "Check the address."
        refusal = Refused(f"{self.url} refused the request ({problem}). {mend}")
        refusal.url, refusal.status, refusal.text, refusal.problem = self.url, status, text, problem
        raise refusal

    def _safe(self, complaint: Any) -> str:
        """Some servers quote the key back."""
        text = str(complaint).replace(self._key, "[key]") if self._key else str(complaint)
        return "".join(filter(str.isprintable, first_line(Exception(text))))
