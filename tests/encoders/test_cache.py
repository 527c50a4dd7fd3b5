import hashlib
from concurrent.futures import ThreadPoolExecutor

from detect_jax.encoders import cache
from detect_jax.encoders.cache import FeatureCache
from tests import needs


def entries(numbers):
    keys = [str(number).encode() for number in numbers]
    return {key: hashlib.sha256(key).digest() * 1000 for key in keys}


def test_what_was_used_longest_ago_goes_first(tmp_path):
    store = FeatureCache(tmp_path, most_bytes=400_000)
    for number in range(60):
        store.put(entries([number]))
        assert store.get([b"0"]) == entries([0])
    kept = store.get(list(entries(range(60))))
    assert len(kept) >= 10 and kept == entries([0, *range(61 - len(kept), 60)])
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 450_000


def test_writers_at_once_lose_nothing(tmp_path, caplog):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: FeatureCache(tmp_path).put(entries(range(n, n + 5))), range(30)))
    assert FeatureCache(tmp_path).get(list(entries(range(40)))) == entries(range(34))
    assert not caplog.records


def test_a_writer_that_dies_in_a_write_leaves_what_was_there(tmp_path):
    FeatureCache(tmp_path).put(entries(range(200)))
    program = """if True:
        import os, pathlib, runpy, sys
        cache = runpy.run_path(sys.argv[1])
        with cache["_opened"](next(pathlib.Path(sys.argv[2]).iterdir())) as database:
            database.execute("UPDATE features SET value = zeroblob(40000)")
            os._exit(0)
    """
    needs.finished(needs.start_python("-c", program, cache.__file__, tmp_path))
    assert list(tmp_path.glob("*-journal"))
    assert FeatureCache(tmp_path).get(list(entries(range(200)))) == entries(range(200))


def test_a_damaged_file_starts_anew_and_an_unusable_folder_is_told_of_once(tmp_path, caplog):
    store = FeatureCache(tmp_path)
    store.put(entries(range(9)))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:9000])
    assert store.get([b"1"]) == {}
    store.put(entries([2]))
    assert store.get([b"2"]) == entries([2])
    caplog.clear()
    for _ in range(2):
        assert FeatureCache(path / "below a file").get([b"2"]) == {}
    assert caplog.text.count(cache.VARIABLE) == 1


def test_the_variable_moves_the_cache_or_turns_it_off(tmp_path, monkeypatch, cache_folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.usual_folder() == cache_folder
    monkeypatch.setenv(cache.VARIABLE, "")
    assert cache.usual_folder() is None
    monkeypatch.delenv(cache.VARIABLE)
    assert cache.usual_folder() == tmp_path / "detect_jax/features"
