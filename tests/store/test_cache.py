import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.store.support import damaged, disk_bytes, finish, overwrite, same, sql, start, take
from wyoming_vibevoice.settings.space import discard
from wyoming_vibevoice.store import cache as cache_module
from wyoming_vibevoice.store.cache import MAX_TAKES, ROW_BYTES, TakeCache, TakeInfo
from wyoming_vibevoice.store.packing import unpack

LIMIT = 4 << 20


@pytest.fixture
def cache(tmp_path):
    with closing(TakeCache(tmp_path, LIMIT)) as cache:
        yield cache


def test_reading_creates_nothing(cache, tmp_path):
    assert (cache.best("a"), cache.takes("a"), cache.recording("a", 1)) == (None, [], None)
    assert cache.size() == (0, 0)
    cache.judge(1, "", 0)
    cache.trim()
    cache.clear()
    cache.close()
    assert not list(tmp_path.iterdir())


def test_a_take_comes_back_bit_for_bit_from_private_files(tmp_path):
    folder = tmp_path / "odd ?#%20 näme"
    with closing(TakeCache(folder, LIMIT)) as cache:
        number = cache.put("a", take(1), 2**63 - 1)
        assert {path.stat().st_mode & 0o777 for path in cache.path.parent.iterdir()} == {0o600}
    with closing(TakeCache(folder, LIMIT)) as cache:
        assert same(cache.best("a"), take(1))
        assert same(cache.recording("a", number), take(1))
        assert cache.recording("b", number) is None
        assert cache.takes("a") == [TakeInfo(number, 2**63 - 1, 0.1, None, None)]


def test_flawless_beats_unchecked_beats_flawed_and_the_oldest_wins_ties(cache):
    ids = [cache.put("a", take(n), n) for n in range(6)]
    for n, errors in {0: 0.5, 1: 0.1, 4: 0, 5: 0}.items():
        cache.judge(ids[n], f"heard {n}", errors)
    assert [info.seed for info in cache.takes("a")] == [4, 5, 2, 3, 1, 0]
    assert cache.takes("a")[0].heard == "heard 4"
    assert same(cache.best("a"), take(4))


def test_one_take_too_many_replaces_the_worst(cache):
    ids = [cache.put("a", take(n), n) for n in range(MAX_TAKES)]
    cache.judge(ids[3], "wrong", 1)
    cache.put("a", take(8), 8)
    assert [info.seed for info in cache.takes("a")] == [0, 1, 2, 4, 5, 6, 7, 8]
    cache.judge(cache.takes("a")[-1].id, "wrong", 1)
    cache.put("a", take(9), 9)
    assert [info.seed for info in cache.takes("a")] == [0, 2, 4, 5, 6, 7, 9, 8]


def test_bad_input_costs_nothing_else(cache, caplog):
    number = cache.put("\ud800", take(1), None)
    assert cache.put("a", take(1, LIMIT // 16 + 1), 1) is None
    assert cache.put("a", take(1, 0), 1) is None
    assert cache.put("a", take(1), 2**63) is None
    assert cache.recording("a", 2**70) is None
    cache.judge(2**70, "", 0)
    cache.judge(number, "a\ud800", float("nan"))
    assert same(cache.best("\ud800"), take(1))
    assert not caplog.records


def test_ids_are_never_reused(cache, tmp_path):
    ids = []
    for forget in (cache.clear, lambda: shutil.rmtree(tmp_path / "cache"), cache.trim, cache.close):
        ids.append(cache.put("a", take(1), 1))
        cache.max_bytes = 0
        forget()
        cache.max_bytes = LIMIT
        assert cache.best("a") is None
    assert len({*ids, cache.put("a", take(1), 1)} - {None}) == 5


def test_reads_write_nothing_but_uses_outlive_a_restart(cache, tmp_path):
    for key in "abcd":
        cache.put(key, take(1, 250_000), 1)
    files = [cache.path, cache.path.with_name("takes.db-wal")]
    before = [path.stat().st_mtime_ns for path in files]
    cache.best("a")
    cache.takes("b")
    assert [path.stat().st_mtime_ns for path in files] == before
    cache.close()
    with closing(TakeCache(tmp_path, LIMIT)) as later:
        later.put("e", take(1, 250_000), 1)
        assert [key for key in "abcde" if later.takes(key)] == list("acde")


@pytest.mark.parametrize("seed", range(3))
def test_contents_and_disk_use_follow_a_simple_model(cache, tmp_path, seed):
    rng, model = random.Random(seed), {}  # the least recently used key first; (seed, bytes) each

    def stored():
        return [size for takes in model.values() for _, size in takes]

    def evict(limit):
        while sum(stored()) > limit:
            next(takes for takes in model.values() if takes).pop()

    for step in range(200):
        key, choice = str(rng.randrange(rng.choice([2, 30]))), rng.random()
        if choice < 0.65:
            length = rng.randrange(1, rng.choice([2000, 100_000]))
            size = length * 4 + 32 + ROW_BYTES
            fits = size <= cache.max_bytes / 4
            assert (cache.put(key, take(step, length), step) is not None) == fits
            if fits:
                model[key] = model.pop(key, [])
                if len(model[key]) == MAX_TAKES:
                    del model[key][1]
                evict(cache.max_bytes - size)
                model[key].append((step, size))
        elif choice < 0.95:
            assert (cache.best(key) is not None) == bool(model.get(key))
            model[key] = model.pop(key, [])
        else:
            cache.max_bytes = rng.choice([1, 2, 4]) << 20
            cache.trim()
            evict(cache.max_bytes)
        assert [info.seed for info in cache.takes(key)] == [n for n, _ in model.get(key, [])]
        assert cache.size() == (len(stored()), sum(stored()))
        assert disk_bytes(tmp_path) < cache.max_bytes * 1.2 + 100_000
    cache.clear()
    assert disk_bytes(tmp_path) == 0


def test_a_limit_of_zero_empties_the_files_at_the_next_put(cache, tmp_path):
    cache.put("a", take(1, 200_000), 1)
    cache.max_bytes = 0
    assert cache.put("b", take(2), 2) is None
    assert disk_bytes(tmp_path) < 100_000


def test_a_take_with_a_wrong_checksum_gives_way_to_the_next(cache):
    cache.put("a", take(1), 1)
    cache.put("a", take(2), 2)
    cache.close()
    overwrite(cache.path, cache.path.read_bytes().index(take(1).samples[:8].tobytes()), b"oops")
    assert same(cache.best("a"), take(2))
    assert [info.seed for info in cache.takes("a")] == [2]
    cache.close()
    assert cache.size()[0] == 1


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: overwrite(path, 0, b"not a database"),
        lambda path: overwrite(path, 18, b"\x09"),
        lambda path: overwrite(path, 4096, b"\xff" * 30_000),
        lambda path: sql(path, "DROP TABLE audio"),
        lambda path: sql(path, "ALTER TABLE takes ADD COLUMN more"),
        lambda path: sql(path, "PRAGMA user_version = 2"),
    ],
    ids=["header", "write-version", "pages", "table", "column", "version"],
)
def test_a_corrupt_file_is_set_aside_and_rebuilt(cache, tmp_path, spoil, while_open):
    for _ in range(2):
        cache.put("a", take(1), 1)
        cache.best("a")
        cache.trim()
        if not while_open:
            cache.close()
        spoil(cache.path)
        assert cache.put("b", take(2), 2)
        assert same(cache.best("b"), take(2))
        cache.close()
        assert cache.put("c", take(3), 3)
        cache.path.unlink()  # it may hold damage that nothing has read yet
    copies = [path.name for path in cache.path.parent.glob("*corrupt*")]
    # While it is open, SQLite may write its own good copy of a page over the damage.
    assert copies == ["takes.db.corrupt"] or (while_open and not copies)


def test_damage_anywhere_never_raises_or_plays_the_wrong_audio(cache):
    for n in range(6):
        cache.judge(cache.put(str(n), take(n, 500), n), "heard", 0.5)
    cache.close()
    whole, rng = cache.path.read_bytes(), random.Random(1)
    for _ in range(150):
        cache.path.write_bytes(damaged(whole, rng))
        for n in range(6):
            found = cache.best(str(n))
            assert found is None or same(found, take(n, 500))
            cache.takes(str(n))
        cache.size()
        assert any(cache.put("new", take(9), 9) and same(cache.best("new"), take(9)) for _ in "12")
        cache.clear()


def test_a_write_in_progress_delays_no_read_and_a_stuck_one_drops_ours(cache, caplog):
    cache.put("a", take(1), 1)
    with closing(sqlite3.connect(cache.path)) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN EXCLUSIVE")
        waiting = pool.submit(cache.put, "b", take(2), 2)
        assert all(same(cache.best("a"), take(1)) for _ in range(50))
        assert waiting.result() is None
    assert len(caplog.records) == 1
    assert cache.put("b", take(2), 2)


@pytest.mark.parametrize(
    ("fail", "mend"),
    [("limit_files(60_000)", "limit_files(1 << 30)"), ("make_read_only()", "make_writable()")],
    ids=["full", "read-only"],
)
def test_a_disk_that_refuses_writes_warns_once_and_loses_nothing(tmp_path, fail, mend):
    code = f"""
        cache = TakeCache(folder, 1 << 22)
        cache.put("a", take(1), 1)
        cache.close()
        {fail}
        for n in range(5):
            assert cache.put("b", take(2, 50_000), 2) is None
            assert cache.best("b") is None
        cache.close()
        {mend}
        assert cache.put("b", take(2), 2)
        assert same(cache.best("a"), take(1))
    """
    [warning] = finish(start(tmp_path, code)).splitlines()
    assert "takes.db" in warning


def test_a_file_in_place_of_the_folder_is_only_a_miss(cache, caplog):
    cache.path.parent.touch()
    assert (cache.put("a", take(1), 1), cache.best("a"), cache.size()) == (None, None, (0, 0))
    cache.clear()
    assert len(caplog.records) == 1


@pytest.mark.parametrize("removal", ["cache.clear()", "cache.path.unlink()"])
def test_another_process_may_empty_and_refill_it(cache, tmp_path, removal, caplog):
    cache.put("a", take(1), 1)
    assert cache.best("a")
    code = f"cache = TakeCache(folder, 1 << 22); {removal}; assert cache.put('b', take(2), 2)"
    assert not finish(start(tmp_path, code))
    assert cache.best("a") is None
    assert cache.put("c", take(3), 3)
    assert same(cache.best("b"), take(2))
    assert not caplog.records


def test_a_take_that_is_cleared_while_it_is_read_is_only_a_miss(cache, monkeypatch, caplog):
    def read_as_zeros(joins, samples, checksum, owner):
        discard(cache.path)  # as another process does, which empties the file under the reader
        return unpack(joins, bytes(len(samples)), checksum, owner)

    cache.put("a", take(1), 1)
    monkeypatch.setattr(cache_module, "unpack", read_as_zeros)
    assert cache.best("a") is None
    assert not caplog.records


def test_threads_and_processes_at_once_never_damage_it(cache, tmp_path, caplog):
    code = """
        cache = TakeCache(folder, 1 << 22)
        for n in range(60):
            cache.put(str(n % 20), take(n % 20), n)
            [cache.clear, cache.close, cache.size][n % 3]()
    """
    child = start(tmp_path, code)

    def use(n):
        while child.poll() is None:
            cache.put(str(n), take(n), n)
            found = cache.best(str(n))
            assert found is None or same(found, take(n))

    with ThreadPoolExecutor() as pool:
        list(pool.map(use, range(3)))
    assert "damaged" not in finish(child) + caplog.text
    assert cache.put("last", take(1), 1)
