"""Whole runs with no generator, on models whose reliance on a cue is known in closed form."""

import csv
import re
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import detect_jax as dj
from detect_jax import registry
from detect_jax.auditing import confirmation
from detect_jax.auditing.cautions import cautions
from detect_jax.auditing.stored import open_record
from detect_jax.core.store import RunStore
from tests import bars, servers, toys

BIASED, CLEAN = bars.model(8), bars.model(0)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return bars.write(tmp_path_factory.mktemp("photos"), *bars.photos()[:2])


def config(path, model=BIASED, **sections):
    base = {
        "seeds": 12,
        "engine": {"precision": "float32"},
        "data": {"path": path},
        "system": {"model": model, "size": bars.SIDE},
        "channels": {"components": 6, "marks": 0},
    }
    return base | {
        k: base.get(k, {}) | v if isinstance(v, dict) else v for k, v in sections.items()
    }


def biased():
    return BIASED


@pytest.fixture(scope="module")
def finished(photos, tmp_path_factory):
    dj.run(config(photos, f"{__name__}:biased"), workdir := tmp_path_factory.mktemp("run"))
    return workdir


@pytest.fixture
def workdir(finished, tmp_path):
    """With the channels of `finished`, which a run on the same photos need not learn again."""
    shutil.copytree(finished / "channels", tmp_path / "out" / "channels")
    return tmp_path / "out"


def assert_the_headline_is_the_corner(workdir):
    assert registry.RunStore(workdir).read_json("summary.json")["finding"]["level"] == "shortcut"
    feature = toys.rows(workdir, "features")[0]
    first, last = (np.asarray(Image.open(workdir / feature["frames"][n])) / 255 for n in (0, -1))
    change = np.square(last - first)
    assert feature["verdict"] == "spurious" and change[bars.CORNER].sum() > 0.6 * change.sum()
    return first


def test_the_shortcut_is_shown_on_a_real_photo_and_its_groups_are_the_true_ones(finished):
    images, labels, cued = bars.photos()
    assert (images / 255 == assert_the_headline_is_the_corner(finished)).all(axis=(1, 2, 3)).any()
    table = dj.load_run(finished).image_scores.to_pydict()
    rows = np.array([int(name[-8:-4]) for name in table["name"]])
    assert sorted(rows) == list(range(400)) and table["label"] == labels[rows].tolist()
    assert ((np.array(table["feature_0"]) > 0.5) == cued[rows]).all()
    said = np.asarray(BIASED(images / 255))[:, 0] > 0
    assert table["prediction"] == said[rows].tolist()

    def splits_of(name, column):
        shown = np.round(255 * toys.read_images(finished, toys.rows(finished, name), column))
        places = [(images[rows] == each).all(axis=(1, 2, 3)).argmax() for each in shown]
        return {table["split"][place] for place in places}

    assert splits_of("seeds", "image") == {"discover"}
    assert splits_of("training_cases", "original") == {"confirm"}
    assert splits_of("shortcut_cases", "original") == {"gate"}

    counts = (np.array(table["split"]) == "confirm") & np.equal(table["copy_of"], None)
    row, page = toys.rows(finished, "features")[0], (finished / "report.html").read_text()
    assert row["favours"] == 1  # the class that the cue's presence speaks for
    for group in row["groups"]:
        members = np.isin(np.arange(400), rows[counts]) & (labels == group["favoured"])
        members &= (cued == labels) == group["agrees"]
        right = (said == labels)[members].sum()
        assert (group["photos"], group["correct"]) == (members.sum(), right)
        assert all(members[int(each["name"][-8:-4])] for each in group["examples"])
        assert f"{group['photos']} photo" in page


def test_what_is_shared_names_no_file_unless_that_is_asked_for(photos, finished, tmp_path):
    replay = {"experiment": "replay", "suite": finished, "system": {"model": BIASED}}
    dj.run(replay, check := tmp_path / "check")
    for path in (
        *(x / y for x in (finished, check) for y in ("report.html", "summary.json")),
        check / "junit.xml",
    ):
        text = path.read_text()
        assert str(photos.parent) not in text and not re.search(r"(flat|upright)/\d{4}", text), path
    assert "holds some of your photos" in (finished / "report.html").read_text()
    again = shutil.copytree(finished, tmp_path / "again")
    dj.run(config(photos, f"{__name__}:biased", show_names=True), again)
    name = toys.rows(again, "features")[0]["groups"][0]["examples"][0]["name"]
    assert name in (again / "report.html").read_text()


def test_changed_photos_are_noticed_before_anything_is_learned(photos, finished, tmp_path):
    changed = shutil.copytree(photos, tmp_path / "photos")
    (changed / "flat/0002.png").rename(changed / "upright/0002.png")
    again = shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("channels"))
    with pytest.raises(dj.InputError, match=r"the photos in .* have changed"):
        dj.run(config(changed, f"{__name__}:biased"), again)
    assert not (again / "channels").exists()


@pytest.mark.slow
def test_few_photos_in_many_copies_neither_accuse_nor_clear(tmp_path):
    images, labels, _ = bars.photos(50)
    folder = bars.write(tmp_path / "photos", np.tile(images, (8, 1, 1, 1)), np.tile(labels, 8))
    few = {"operators": False, "geometry": False}
    summary = dj.run(
        config(folder, CLEAN, channels=few, evidence={"photos": 300}), tmp_path / "out"
    )
    assert summary["finding"]["level"] == "unsure" and summary["dataset"]["copies"] >= 250
    assert "different photos or subjects could confirm" in str(summary["finding"]["details"])
    assert "300 of the 400 photos were tested, and the rest" in summary["finding"]["cautions"][0]


def test_an_audit_of_photos_does_not_blame_the_model_for_channels_that_it_spared(finished):
    run = open_record(RunStore(finished))
    run.summary["seeds"]["insensitive"] = 3
    assert "saturated" not in str(cautions(run))
    run.summary["searched"] = None
    assert "saturated" in str(cautions(run))


def test_a_clean_model_is_not_accused_by_biased_photos_and_passes_the_suite(
    photos, finished, workdir
):
    finding = dj.run(config(photos, CLEAN), workdir)["finding"]
    assert finding["level"] == "sound" and "6 learned components" in finding["details"][0]
    assert "may have been trained on" in finding["details"][1] and "unseen" not in str(finding)
    later = {"experiment": "replay", "suite": workdir, "system": {"model": BIASED}}
    assert not dj.run(later, workdir.with_name("later"))["passed"]
    assert "<failure" in workdir.with_name("later").joinpath("junit.xml").read_text()
    for name, model in {"clean": CLEAN, "biased": BIASED}.items():
        replay = {"experiment": "replay", "suite": finished, "system": {"model": model}}
        assert dj.run(replay, workdir.with_name(name))["passed"] == (name == "clean")


@pytest.mark.slow
def test_a_biased_model_is_accused_by_balanced_photos_of_mixed_sizes(tmp_path):
    images, labels, _ = bars.photos(agreement=0.5)
    sizes = [(24, 24), (48, 48), (48, 72)]
    mixed = [np.asarray(Image.fromarray(x).resize(sizes[n % 3], 0)) for n, x in enumerate(images)]
    folder = bars.write(tmp_path / "photos", mixed, labels)
    (folder / "flat" / "0000.png").write_bytes(b"cut off")
    summary = dj.run(config(folder, bars.model(5)), tmp_path / "out")
    assert_the_headline_is_the_corner(tmp_path / "out")
    assert "1 photo could not be read; see left_out/." in summary["finding"]["cautions"]


def test_a_cue_that_never_disagrees_with_the_label_gets_no_all_clear(tmp_path):
    images, labels, _ = bars.photos(agreement=0.5)
    images = np.where(labels[:, None, None, None], images * (1, 1, 0.3), images).astype(np.uint8)

    def warm(images):
        return CLEAN(images) + 30 * (images[..., 0] - images[..., 2]).mean(axis=(1, 2))[:, None] - 3

    folder = bars.write(tmp_path / "photos", images, labels)
    finding = dj.run(config(folder, warm), tmp_path / "out")["finding"]
    assert finding["level"] in ("unsure", "shortcut") and "colour" in finding["headline"]


def test_a_stopped_run_resumes_to_the_same_result(photos, finished, workdir, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            confirmation, "ask_judge", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        dj.run(config(photos), workdir)
    summary = dj.run(config(photos), workdir)
    assert summary["queries"] == registry.RunStore(finished).read_json("summary.json")["queries"]
    assert toys.rows(workdir, "features") == toys.rows(finished, "features")
    assert toys.rows(workdir) == toys.rows(finished)
    with pytest.raises(dj.InputError, match="holds another run"):
        dj.run(config(photos, CLEAN), workdir)


def test_a_review_overrules_the_evidence(finished, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "run")
    dj.run({"experiment": "review"}, workdir)
    rows = list(csv.DictReader((workdir / "review.csv").read_text().splitlines()))
    lines = [f"{row['image']},relevant" for row in rows if row["verdict"] == "spurious"]
    (tmp_path / "sheet.csv").write_text("\n".join(["image,verdict", *lines]))
    named = {"verdicts": tmp_path / "sheet.csv", "system": {"model": f"{__name__}:biased"}}
    summary = dj.run({"experiment": "review", **named}, workdir)
    assert summary["finding"]["level"] != "shortcut" and not summary["confidence"]["labelled"]


def test_a_judge_that_shares_the_shortcut_votes_and_clears_nothing(photos, workdir):
    summary = dj.run(config(photos, judge={"model": BIASED, "min_margin": 0.1}), workdir)
    assert_the_headline_is_the_corner(workdir)
    assert toys.rows(workdir, "features")[0]["votes_relevant"] and summary["r_relevance"] == 1
    assert any("may share the shortcut" in line for line in summary["finding"]["cautions"])
    assert any(case["wrong"] for case in toys.rows(workdir) if case["verdict"] == "spurious")


@pytest.mark.slow
def test_a_black_box_with_two_probabilities_in_another_order_is_read_as_such(photos, tmp_path):
    def black_box(images):
        odds = np.exp(np.asarray(bars.model(8, (0.5, -0.5))(np.asarray(images))))
        return odds / odds.sum(axis=1, keepdims=True)

    dj.run(config(photos, black_box), tmp_path)
    assert_the_headline_is_the_corner(tmp_path)
    task = registry.RunStore(tmp_path).manifest()["config"]["task"]
    assert (task["kind"], task["class_names"]) == ("multiclass", ["upright", "flat"])


@pytest.mark.slow
def test_one_of_many_attributes_is_picked_by_its_name_in_the_table(tmp_path):
    images, labels, _ = bars.photos()
    lines = [f"{n:04d}.png,{1 - label},{label},{n % 3 // 2}" for n, label in enumerate(labels)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,flat,upright,third", *lines]))
    folder, model = bars.write(tmp_path / "photos", images), bars.model(8, (-1, 1, 0.01))
    settings = config(
        folder, model, data={"labels": tmp_path / "labels.csv"}, task={"target": "upright"}
    )
    assert "upright" in dj.run(settings, tmp_path / "out")["finding"]["details"][0]
    assert_the_headline_is_the_corner(tmp_path / "out")


@pytest.mark.slow
def test_a_served_model_gets_the_same_evidence(photos, finished, workdir):
    answer = servers.kserve(BIASED, (-1, bars.SIDE, bars.SIDE, 3))
    with servers.mock(answer) as (url, _):
        dj.run(config(photos, f"{url}/v2/models/toy/infer"), workdir)
    served, local = (toys.rows(each, "features")[0] for each in (workdir, finished))
    assert served["groups"] == local["groups"]
    assert served["effect"] == pytest.approx(local["effect"], abs=1e-3)


def yellow_corner(photo, amount):
    return photo.at[1:4, 1:4, :2].add(0.5 * amount), photo[1:4, 1:4, :2].mean() - photo[
        1:4, 20:23, :2
    ].mean()


def test_an_own_channel_is_probed_and_named(photos, tmp_path):
    own = {"components": 0, "operators": False, "geometry": False}
    own |= {"own": f"{__name__}:yellow_corner"}
    summary = dj.run(config(photos, channels=own), tmp_path)
    assert summary["finding"]["headline"] == "The model relies on a shortcut: yellow corner."
    assert_the_headline_is_the_corner(tmp_path)


def detector(images):
    """One box with one class, which is the surer the brighter the photo."""
    sure = jnp.clip(1.2 * images.mean(axis=(1, 2, 3)) - 0.02, 0, 1)
    return jnp.stack([*[jnp.full_like(sure, 9)] * 4, sure], axis=1)[..., None].repeat(8, axis=2)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (BIASED, {}),
        pytest.param(detector, {}, marks=pytest.mark.slow),
        pytest.param(BIASED, {"kind": "regression", "tolerance": 1.0}, marks=pytest.mark.slow),
    ],
)
def test_without_class_labels_there_are_sensitivities_and_no_verdict(model, task, tmp_path):
    folder = bars.write(tmp_path / "photos", bars.photos(100)[0])
    summary = dj.run(config(folder, model, task=task), tmp_path / "out")
    assert summary["finding"]["level"] == "unjudged" and summary["confidence"]["cases"]
    assert {row["verdict"] for row in toys.rows(tmp_path / "out", "features")} == {"unknown"}
    if model is detector:
        assert "operators" in {case["layer"] for case in toys.rows(tmp_path / "out")}


def test_the_dry_run_brackets_the_queries(photos, finished, workdir):
    lines = registry.dry_run(registry.resolved(config(photos)), workdir)
    counts = next(line for line in lines if line.startswith("For 12")).replace(",", "").split()
    queries = registry.RunStore(finished).read_json("summary.json")["queries"]
    assert lines[0].startswith("Photos: 24 x 24 px") and int(counts[3]) <= queries <= int(counts[5])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"system": {"model": lambda x: x[:, 20, 3, :1] * 40 - 10}}, "near chance.*preprocessing"),
        ({"evidence": {"photos": 30}}, "Raise evidence.photos"),
        ({"generator": {"path": "G.pkl"}, "paper": True}, "Leave out data.path"),
        ({"screening": {"method": "gradient"}}, "auto, range"),
        ({"first_seed": 200}, "photos to take seeds from; lower first_seed"),
        ({"data": {"path": None}}, "data.path=photos .*generator.path"),
    ],
)
def test_bad_input_stops_before_anything_is_learned(photos, sections, message, tmp_path):
    with pytest.raises(dj.InputError, match=message):
        dj.run(config(photos, **sections), tmp_path)
    assert not (tmp_path / "channels").exists()


def test_a_class_with_too_few_photos_is_named(tmp_path):
    images, labels, _ = bars.photos(100)
    kept = (labels == 0) | (np.arange(100) < 14)
    with pytest.raises(dj.InputError, match=r"Too few photos in upright \(7\).*Add photos"):
        dj.run(
            config(bars.write(tmp_path / "photos", images[kept], labels[kept])), tmp_path / "out"
        )


def blocks(images):
    means = images.reshape(len(images), 12, 2, 12, 2, 3).mean(axis=(2, 4))
    return means.repeat(2, axis=1).repeat(2, axis=2)


def likes_blocks(images):
    fine = jnp.abs(images - blocks(images)).mean(axis=(1, 2, 3))
    return CLEAN(images) + 8 * jnp.exp(-fine / 0.004)[:, None] - 4


@pytest.mark.slow
def test_a_cue_that_no_operator_makes_is_shown_by_the_learned_look(tmp_path):
    images, labels, _ = bars.photos(agreement=0.5)
    cued = (np.arange(len(labels)) % 25 > 1) == labels
    images[cued] = blocks(images[cued]).round()
    folder = bars.write(tmp_path / "photos", images, labels)
    few = {"components": 2, "operators": False, "geometry": False}
    finding = dj.run(config(folder, likes_blocks, channels=few), out := tmp_path / "out")["finding"]
    assert finding["headline"] == "The model relies on a shortcut: coarse pixels."
    frames = toys.rows(out, "features")[0]["frames"]
    first, last = (np.asarray(Image.open(out / frames[n]))[None].astype(float) for n in (0, -1))
    np.testing.assert_allclose(last, blocks(first), atol=1)
