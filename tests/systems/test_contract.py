"""One contract for every kind of system, all of which hold the same toy network."""

import contextlib
import json
import os
import shutil
import time
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import detect_jax as dj
from detect_jax.core import http_client
from detect_jax.systems.system import system_fingerprint
from tests import needs, servers, toys
from tests.toys import assert_close

IMAGES = np.random.default_rng(0).random((37, *toys.SHAPE), np.float32)
TORCH_KINDS = ("torch", "torchscript", "exported", "exported-fixed")
FUSED = ("jax", "jax-bare", "nnx", "onnx", "onnx-fixed")
GRADIENTS = (*FUSED, *TORCH_KINDS)
KINDS = [
    *(*FUSED, "python", "onnxruntime", "onnxruntime-fixed", "http", "http-fixed"),
    *(pytest.param(kind, marks=pytest.mark.torch) for kind in TORCH_KINDS),
    pytest.param("mlserver", marks=pytest.mark.slow),
]
RUNTIME = """
import mlserver, onnxruntime
from mlserver.codecs import NumpyCodec

class Toy(mlserver.MLModel):
    async def load(self):
        self.session = onnxruntime.InferenceSession("m.onnx")
        return True

    async def predict(self, request):
        (out,) = self.session.run(None, {"image": NumpyCodec.decode_input(request.inputs[0])})
        outputs = [NumpyCodec.encode_output("out", out)]
        return mlserver.types.InferenceResponse(model_name=self.name, outputs=outputs)
"""


def in_numpy(images, seed=0):
    first, second = toys.model_weights(seed)
    return np.tanh((images - 0.5).reshape(len(images), -1) @ first) @ second


class InFlax(nnx.Module):
    def __init__(self):
        self.first, self.second = (nnx.Param(jnp.asarray(w)) for w in toys.model_weights())
        self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))

    def __call__(self, images):
        hidden = jnp.tanh((images - 0.5).reshape(len(images), -1) @ self.first[...])
        return self.dropout(hidden) @ self.second[...]


def in_torch():
    torch = needs.module("torch")

    class Toy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            weights = (torch.nn.Parameter(torch.tensor(w)) for w in toys.model_weights())
            self.first, self.second = weights
            self.dropout = torch.nn.Dropout()

        def forward(self, x):
            hidden = torch.tanh((x.permute(0, 2, 3, 1) - 0.5).flatten(1) @ self.first)
            return self.dropout(hidden) @ self.second

    return Toy()


def write_program(kind, path):
    torch, module = needs.module("torch"), in_torch().eval()
    sample = (torch.zeros(4, 3, 8, 8),)
    if kind == "torchscript":
        torch.jit.trace(module, sample).save(str(path))
    else:
        free = None if kind.endswith("fixed") else ({0: torch.export.Dim("n")},)
        torch.export.save(torch.export.export(module, sample, dynamic_shapes=free), path)
    return path


@contextlib.contextmanager
def mlserver(folder):
    program = os.environ.get("DETECT_JAX_MLSERVER") or shutil.which("mlserver")
    needs.require(program, "MLServer is not installed; name it in DETECT_JAX_MLSERVER")
    port, inputs = servers.free_port(), [{"name": "x", "datatype": "FP32", "shape": [-1, 3, 8, 8]}]
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": servers.free_port()}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    toys.write_onnx(folder / "m.onnx")
    (folder / "runtime.py").write_text(RUNTIME)
    (folder / "settings.json").write_text(json.dumps(settings))
    described = {"name": "toy", "implementation": "runtime.Toy", "inputs": inputs}
    (folder / "model-settings.json").write_text(json.dumps(described))
    url = f"http://127.0.0.1:{port}/v2/models/toy"
    with servers.running([program, "start", "."], f"{url}/ready", folder / "log", cwd=folder):
        yield url


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind, tmp_path_factory):
    folder, fixed = tmp_path_factory.mktemp(kind), kind.endswith("fixed")
    if kind.startswith("http"):
        with servers.mock(servers.kserve(in_numpy, (50 if fixed else -1, 8, 8, 3))) as (url, _):
            yield f"{url}/v2/models/toy"
    elif kind == "mlserver":
        with mlserver(folder) as url:
            yield url
    elif kind.startswith("onnx"):
        path = toys.write_onnx(
            folder / "m.onnx", **({"batch": 1, "layout": "NHWC"} if fixed else {})
        )
        yield dj.load_system(path, runtime="onnxruntime") if "runtime" in kind else path
    elif kind in TORCH_KINDS[1:]:
        yield write_program(kind, folder / "m.pt2")
    elif kind == "torch":
        yield f"{__name__}:in_torch"
    elif kind == "jax-bare":
        yield lambda images: toys.model()(images)
    else:
        yield {"jax": "tests.toys:model", "nnx": InFlax(), "python": in_numpy}[kind]


def test_outputs_do_not_depend_on_the_batch(model, kind):
    system = dj.load_system(model)
    for count in (37, 1, 0):
        outputs = system(IMAGES[:count])
        assert outputs.shape == (count, 3) and outputs.dtype == np.float32
        np.testing.assert_allclose(outputs, in_numpy(IMAGES)[:count], atol=1e-4)
    assert (system.has_gradients, system.traceable) == (
        kind in GRADIENTS,
        kind in FUSED,
    )
    again = dj.load_system(model)
    assert system_fingerprint(system, toys.SHAPE) == system_fingerprint(again, toys.SHAPE)


def test_probes_and_gradients_agree(model, kind, generator, styles):
    prober = dj.Prober(generator, dj.load_system(model))
    fused = dj.Prober(generator, dj.load_system(toys.model()))
    edits = toys.random_edits(generator, len(styles), 40)
    assert_close(prober.evaluate(styles, edits), fused.evaluate(styles, edits))
    assert prober.queries == 40
    if kind in GRADIENTS:
        outputs = np.arange(len(styles)) % 3
        assert_close(prober.gradient(styles, outputs), fused.gradient(styles, outputs))
    else:
        with pytest.raises(dj.InputError, match="black box"):
            prober.gradient(styles)


@pytest.fixture(scope="module")
def cases_in_jax(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    dj.run(toys.config(screening={"method": "finite_difference"}), folder)
    return toys.rows(folder)


@pytest.mark.slow
def test_finite_differences_give_the_same_cases(model, cases_in_jax, tmp_path):
    settings = toys.config(system={"model": model}, screening={"method": "finite_difference"})
    dj.run(settings, tmp_path)
    toys.assert_same_cases(toys.rows(tmp_path), cases_in_jax)


@pytest.mark.torch
def test_pytorchs_gradients_pass_through_a_tasks_reading_in_several_batches(torch, tmp_path):
    module = torch.nn.Sequential(in_torch(), torch.nn.Sigmoid())
    dj.run(toys.config(system={"model": module}, engine={"batch_size": 16}), tmp_path / "torch")
    dj.run(toys.config(), tmp_path / "jax")
    toys.assert_same_cases(toys.rows(tmp_path / "torch"), toys.rows(tmp_path / "jax"), 0.05)
    assert module.training and all(weight.grad is None for weight in module.parameters())


@pytest.mark.torch
def test_one_of_several_outputs_is_chosen(torch):
    class Several(torch.nn.Module):
        def forward(self, x):
            return {"low": x.amin((1, 2, 3)), "high": x.amax((1, 2, 3))}

    with pytest.raises(dj.InputError, match="has the outputs low, high"):
        dj.load_system(Several())(IMAGES)
    for output in ("high", "1"):
        assert_close(dj.load_system(Several(), output=output)(IMAGES)[:, 0], IMAGES.max((1, 2, 3)))


@pytest.mark.torch
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"use_pickle": false', b'"use_pickle": true'),
        (b"torch.ops.aten.tanh.default", b"torch.os.getcwd"),
        (b"Symbol(", b"len([]) + Symbol("),
        (b'"guards_code": []', b'"guards_code": ["print(1)"]'),
        (b'"first"', b'"first(1)"'),
    ],
)
def test_an_exported_program_that_could_run_code_is_refused(tmp_path, old, new):
    with zipfile.ZipFile(write_program("exported", tmp_path / "m.pt2")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(tmp_path / "changed.pt2", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    with pytest.raises(dj.InputError, match="could run code"):
        dj.load_system(tmp_path / "changed.pt2")


def test_another_function_has_another_fingerprint():
    systems = [dj.load_system(lambda x, seed=seed: in_numpy(x, seed)) for seed in (0, 1)]
    assert len({system_fingerprint(system, toys.SHAPE) for system in systems}) == 2


def test_a_served_model_is_asked_in_batches_within_its_budget(monkeypatch):
    monkeypatch.setenv("DETECT_JAX_MODEL_KEY", "sesame")
    with servers.mock(servers.kserve(in_numpy)) as (url, seen):
        system = dj.load_system(f"{url}/v2/models/toy/infer", batch_size=10, max_queries=40)
        system(IMAGES)
        with pytest.raises(dj.InputError, match="budget of 40 queries"):
            system(IMAGES)
    sizes = [body["inputs"][0]["shape"][0] for _, body, _ in seen[1:]]
    assert max(sizes) == 10 and sum(sizes) == 37
    assert {headers["Authorization"] for *_, headers in seen} == {"Bearer sesame"}


@pytest.mark.parametrize(
    "trouble",
    [(429, b"", {"Retry-After": "0"}), (503, b"<html>"), (200, {"error": "busy"}), "slow"],
)
def test_trouble_is_retried_a_bounded_number_of_times(trouble, monkeypatch):
    monkeypatch.setattr(http_client, "_FIRST_WAIT", 0.001)
    healthy, failures = servers.kserve(in_numpy), [2]

    def answer(path, body):
        if body is None or not failures[0]:
            return healthy(path, body)
        failures[0] -= 1
        return time.sleep(2) if trouble == "slow" else trouble

    with servers.mock(answer) as (url, seen):
        system = dj.load_system(f"{url}/v2/models/toy", retries=2, timeout=0.5)
        assert_close(system(IMAGES[:2]), in_numpy(IMAGES[:2]))
        failures[0] = 99
        with pytest.raises(dj.InputError, match="failed 3 times"):
            system(IMAGES[:2])
    assert len(seen) == 1 + 3 + 3


def test_a_refusal_is_not_retried_and_does_not_show_the_key(monkeypatch):
    monkeypatch.setenv("DETECT_JAX_MODEL_KEY", "sesame")
    with servers.mock(lambda path, body: (401, {"error": "sesame is wrong"})) as (url, seen):
        with pytest.raises(dj.InputError, match="DETECT_JAX_MODEL_KEY") as caught:
            dj.load_system(f"{url}/v2/models/toy")
        with pytest.raises(dj.InputError, match="holds a password"):
            dj.load_system(url.replace("//", "//me:sesame@") + "/v2/models/toy")
        with pytest.raises(dj.InputError, match="names no model"):
            dj.load_system(url)
    assert len(seen) == 1 and "sesame" not in str(caught.value)
