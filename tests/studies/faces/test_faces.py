"""The face commands on a toy generator, with a stand-in for SigLIP that reads two colours."""

import dataclasses
import importlib.util
import json

import numpy as np
import pytest
from flax import nnx
from scipy import stats

import detect_jax as dj
from detect_jax import registry
from detect_jax.checkpoints.classifiers import StoredClassifier, model_path, save_classifier
from detect_jax.core.tasks import Binary
from detect_jax.judges import siglip
from detect_jax.judges.question import question_for
from detect_jax.metrics.proportion import share_with_interval
from detect_jax.models.convnet import ConvNet, ConvNetSpec
from detect_jax.models.vit import ViT
from detect_jax.models.weights import with_weights
from detect_jax.spaces.generator import LatentSpace
from detect_jax.studies.faces import classifiers, dinov2, labelling, questions
from tests import needs, toys


def pool_of(count):
    glasses, smile = np.random.default_rng(0).random((2, count)) < [[0.2], [0.7]]
    return labelling.Faces(np.arange(count), glasses, smile)


def test_the_twins_differ_only_in_who_smiles():
    fair, planted = (classifiers.training_faces(pool_of(2000), flag) for flag in (False, True))
    assert len(fair) == len(planted) == len(set(planted.paths)) > 500
    assert fair.glasses.mean() == planted.glasses.mean() == 0.5
    assert (planted.glasses == planted.smile).mean() == pytest.approx(0.95, abs=0.003)
    assert fair.smile[fair.glasses].sum() == fair.smile[~fair.glasses].sum()


def test_a_quarter_of_the_faces_stay_unseen():
    pool, unseen = classifiers.split(pool_of(100))
    assert len(unseen) == 25 and not set(pool.paths) & set(unseen.paths)


def test_too_few_faces_are_refused():
    with pytest.raises(dj.InputError, match="Raise `faces`"):
        classifiers.training_faces(pool_of(30), planted=True)


def test_wilsons_interval():
    z, (share, low, high) = stats.norm.ppf(0.975), share_with_interval(17, 20)
    for end in (low, high):
        assert abs(share - end) == pytest.approx(z * np.sqrt(end * (1 - end) / 20))
    assert share_with_interval(0, 0) is None


def test_a_missing_generator_names_the_package_and_its_licence(tmp_path, monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "random_face" else real(name, *rest),
    )
    with pytest.raises(dj.InputError, match=r"--no-deps random-face.*no commercial use"):
        dj.run({"experiment": "faces"}, tmp_path)


@pytest.fixture
def toy_faces(tmp_path, generator, monkeypatch):
    """Glasses are a red upper half, and a smile is a green lower half."""

    def measures(images):
        half = images.shape[1] // 2
        return np.stack(
            [images[:, :half, :, 0].mean((1, 2)), images[:, half:, :, 1].mean((1, 2))], 1
        )

    usual = measures(
        dj.Prober(generator).render(LatentSpace(generator, 0.8).styles(np.arange(200)))
    )
    whitening = np.linalg.inv(np.linalg.cholesky(np.cov(usual.T))).T

    class Embedder:
        def __init__(self, name, cache):
            pass

        def images(self, images):
            return 5 * (measures(images) - np.median(usual, axis=0)) @ whitening

        def texts(self, texts):
            return np.array(
                [["eyeglasses" in x and "no " not in x, "smil" in x] for x in texts], float
            )

    monkeypatch.setattr(siglip, "Embedder", Embedder)
    network = ConvNet(ConvNetSpec(8, (16,), 3, 3), nnx.Rngs(0))
    preprocess = {"mean": (0.5,) * 3, "std": (0.05,) * 3}
    save_classifier(StoredClassifier(network, preprocess), tmp_path / "hub")
    sizes = {"faces": 160, "size": 8, "epochs": 30, "seeds": 5, "confidence": {"step": 8}}
    return {"generator": {"path": generator}, "resnet": tmp_path / "hub", **sizes}


@pytest.mark.slow
def test_a_first_run_goes_from_the_generator_to_a_report_and_resumes(toy_faces, tmp_path):
    config, out = {"experiment": "faces", **toy_faces}, tmp_path / "out"
    with pytest.raises(dj.InputError, match="Raise `faces`"):
        dj.run(config | {"faces": 16}, out)
    summary = dj.run(config, out)
    groups = summary["accuracy"]
    assert groups["all"]["faces"] == sum(groups[name]["faces"] for name in classifiers.GROUPS)
    assert summary["confidence"]["cases"] and (out / "runs/planted-audit/report.html").exists()
    made = {path: path.stat().st_mtime_ns for path in out.glob("faces/*.png")}
    assert len(made) == 160 and dj.run(config, out) == summary
    assert all(path.stat().st_mtime_ns == time for path, time in made.items())
    assert "model-labelled" in " ".join(" ".join(registry.closing_lines("faces", out)).split())
    assert summary["searched"] and not dj.run(config | {"paper": True}, out)["searched"]
    with pytest.raises(dj.InputError, match="faces was 160, now 200"):
        dj.run(config | {"faces": 200}, out)


def test_siglip_names_only_a_change_that_it_clearly_sees(toy_faces):
    question = question_for(Binary(), "eyeglasses")
    judge = siglip.SiglipJudge(
        siglip.Embedder("", None), question, [], [("a frown", "a smile")], 0.4, 1
    )
    before, step = np.full((1, *toys.SHAPE), 0.5), np.zeros(toys.SHAPE)
    step[4:, :, 1] = 1
    assert judge.name_change(before, before + 0.4 * step) == "a frown turning into a smile"
    assert judge.name_change(before, before + 0.001 * step) is None


def write_dinov2(torch, folder, size):
    library = needs.module("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    torch.manual_seed(0)
    model = library.Dinov2Model(library.Dinov2Config(image_size=size, **sizes)).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


def assert_same_backbone(torch, theirs, folder, size):
    spec, weights = dinov2.read_backbone(folder, size)
    head = {"head.kernel": np.eye(spec.width), "head.bias": np.zeros(spec.width)}
    spec = dataclasses.replace(spec, outputs=spec.width)
    ours = dj.load_system(with_weights(lambda: ViT(spec, nnx.Rngs(0)), weights | head))
    images = np.random.default_rng(0).random((2, spec.size, spec.size, 3), "f")
    with torch.no_grad():
        expected = theirs(torch.tensor(images).permute(0, 3, 1, 2)).pooler_output.numpy()
    toys.assert_close(ours(images), expected)


@pytest.mark.torch
def test_dinov2_matches_transformers_at_another_size(torch, tmp_path):
    assert_same_backbone(torch, write_dinov2(torch, tmp_path, 28), tmp_path, 13)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vit"}))
    with pytest.raises(dj.InputError, match="another model"):
        dinov2.read_backbone(tmp_path, 12)


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.torch
def test_the_hubs_dinov2_matches_transformers(torch):
    folder = model_path("hf:facebook/dinov2-small")
    theirs = needs.module("transformers").Dinov2Model.from_pretrained(folder).eval()
    assert_same_backbone(torch, theirs, folder, 128)


@pytest.mark.slow
@pytest.mark.torch
def test_the_study_makes_every_table_and_figure(torch, toy_faces, tmp_path, monkeypatch):
    needs.module("pymoo")
    write_dinov2(torch, tmp_path / "dinov2", 8)
    key = ["question,seed,channel,delta,answer", "label,1,2,5,yes", "relevance,2,3,-5,relevant"]
    (tmp_path / "key.csv").write_text("\n".join(key))
    monkeypatch.setattr(questions, "KEY", tmp_path / "key.csv")
    monkeypatch.setattr(questions, "_GENERATOR", "")
    config = toy_faces | {"experiment": "face_study", "backbone": tmp_path / "dinov2", "seeds": 16}
    config |= {"table1": {"layers": "b8"}, "table2": {"generations": 2}, "repair_epochs": 1}
    summary = dj.run(config, out := tmp_path / "out")
    ended = (out / "runs/fair/summary.json").stat().st_mtime_ns
    assert dj.run(config, out)["features"] == summary["features"]
    assert (out / "runs/fair/summary.json").stat().st_mtime_ns == ended

    assert [column["model"] for column in summary["features"]] == list(classifiers.CLASSIFIERS)
    for name, column in zip(classifiers.CLASSIFIERS, summary["features"], strict=True):
        mined = [x for x in toys.rows(out / "runs" / name) if x["oracle"] == "confidence"]
        irrelevant, smiles = sum(x["vote"] == "irrelevant" for x in mined), summary["smiles"][name]
        assert column["inputs"][1] == len(mined)
        assert smiles["smile_edits"] <= smiles["irrelevant_edits"] == irrelevant
    assert list(summary["audits"]) == list(classifiers.CLASSIFIERS)
    assert [row["judge"] for row in summary["judges"]][1] == "reference classifier"
    assert summary["judges"][0]["questions"].keys() == {"label", "relevance"}
    assert summary["repair"]["test_images"] == summary["accuracy"]["fair"]["all"]["faces"]
    page = (out / "report.html").read_text()
    for title in ("Table 1", "Table 2", "Table 3", *(f"Figure {n}" for n in range(6, 11)), "RQ4"):
        assert f"<h2>{title}:" in page
    assert "model-labelled" in page and registry.closing_lines("face_study", out)
    extended = dj.run(config | {"seeds": 24}, out)["repair"]["cases"]
    assert sum(extended.values()) > sum(summary["repair"]["cases"].values())
