"""Where requests go and where the coordinator listens. Only mocks on loopback are contacted."""

import os

import jax
import pytest

from detect_jax import InputError
from detect_jax.core import hosts, http_client
from tests.servers import mock

ELSEWHERE = "http://judge.invalid/v1"


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KEY", "secret")
    http_client._announce.cache_clear()
    with mock(lambda path, body: (502, b"") if "down" in path else {"by": "proxy"}) as served:
        yield served


def client(url):
    return http_client.JsonClient(url, "KEY", 5, 0)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_goes_direct(proxy, monkeypatch, caplog, variable, host):
    monkeypatch.setenv(variable, proxy[0])
    with mock(lambda path, body: {"by": "server"}) as (url, seen):
        assert client(url.replace("127.0.0.1", host)).request("", {}) == {"by": "server"}
    assert seen[0][2]["Authorization"] == "Bearer secret" and not proxy[1] and not caplog.text


def test_every_name_of_this_machine_is_known():
    own = ("127.8.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "localhost.", "judge.localhost")
    assert all(map(http_client._is_this_machine, own))
    assert not any(map(http_client._is_this_machine, ("localhost.invalid", "mylocalhost")))


def test_a_proxy_in_use_is_named_once_without_its_password(proxy, monkeypatch, caplog):
    address = proxy[0].removeprefix("http://")
    monkeypatch.setenv("HTTP_PROXY", f"me:hunter2@{address}")
    first, second = client(ELSEWHERE), client(ELSEWHERE)
    assert caplog.text.count(f"the proxy {address}, which can read the key") == 1
    assert first.request("/ask", {}) == {"by": "proxy"} and proxy[1][0][0] == f"{ELSEWHERE}/ask"
    with pytest.raises(InputError, match=f"through the proxy {address}") as error:
        second.request("/down", {})
    assert "hunter2" not in caplog.text + str(error.value)


def test_no_proxy_is_followed_and_a_bad_proxy_is_named(proxy, monkeypatch, caplog):
    monkeypatch.setenv("HTTP_PROXY", "gopher://me:hunter2@127.0.0.1")
    with pytest.raises(InputError, match="HTTP_PROXY or ALL_PROXY is no address"):
        client(ELSEWHERE)
    monkeypatch.setenv("NO_PROXY", "other.test, .invalid")
    client(ELSEWHERE)
    assert not caplog.text


@pytest.mark.parametrize(("given", "bound"), [("", "127.0.0.1:1"), ("127.0.0.2:1", "127.0.0.2:1")])
def test_the_coordinator_binds_where_the_environment_says(monkeypatch, given, bound):
    asked = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: asked.update(options))
    monkeypatch.setattr(jax.config, "update", lambda *setting: None)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", given)
    hosts.connect("127.0.0.1:1", 2, 0)
    assert asked["coordinator_bind_address"] == bound
