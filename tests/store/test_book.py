import random
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.store.support import ROOT, damaged, finish, overwrite, same, sql, start, take
from wyoming_vibevoice.errors import LimitError, RequestError, StoreError
from wyoming_vibevoice.store.book import Phrase, PhraseBook

# Never regenerate this file: it stands for the ones that users have.
FORMAT_1 = ROOT / "tests" / "data" / "phrases-v1.db"
FROZEN = [
    Phrase("Dinner is ready", "en-Carter_man", False, None, None),
    Phrase("Tür geöffnet", "de-Spk0_man", True, 2**63 - 1, 0.1),
    Phrase("ただいま 🏠", "jp-Spk1_woman", True, None, 0.1),
]


@pytest.fixture
def book(tmp_path):
    with closing(PhraseBook(tmp_path)) as book:
        yield book


def assert_frozen(book):
    assert book.phrases()[:3] == FROZEN
    for n, phrase in enumerate(FROZEN[1:], 1):
        assert same(book.pinned(phrase.text, phrase.voice), take(n))


def test_a_format_1_book_opens_whole_and_can_be_added_to(book):
    shutil.copy(FORMAT_1, book.path)
    assert_frozen(book)
    assert book.path.read_bytes() == FORMAT_1.read_bytes()
    book.pin("More", "ada", take(5), 5)
    assert_frozen(book)


def test_reading_creates_nothing(book, tmp_path):
    assert (book.phrases(), book.pinned("a", "ada")) == ([], None)
    assert not book.remove("a", "ada") and not book.unpin("a", "ada")
    assert book.revision() == book.revision()
    assert not list(tmp_path.iterdir())


def test_the_life_of_a_phrase(tmp_path):
    book = PhraseBook(tmp_path / "new ?#" / "folder")
    book.add(" Cafe\u0301\n", "ada")
    book.add("Café", "ben")
    book.pin("Café", "ada", take(1), 1)
    book.pin("Café", "ada", take(2, 48_000), 2)
    book.add("Café", "ada")
    unpinned = Phrase("Café", "ben", False, None, None)
    assert book.phrases() == [Phrase("Café", "ada", True, 2, 2.0), unpinned]
    assert same(book.pinned("Cafe\u0301 ", "ada"), take(2, 48_000))
    assert book.pinned("Café", "ben") is None
    assert list(book.path.parent.iterdir()) == [book.path]
    assert book.path.stat().st_mode & 0o777 == 0o600
    assert [book.unpin("Café", "ada") for _ in "12"] == [True, False]
    assert len(book.phrases()) == 2
    book.pin("Café", "ada", take(3, 48_000), None)
    assert [book.remove("Café", "ada") for _ in "12"] == [True, False]
    assert (book.phrases(), book.pinned("Café", "ada")) == ([unpinned], None)
    assert book.path.stat().st_size < 48_000
    book.close()


def test_any_text_is_kept_as_written(book):
    texts = ["a\0b", "a\0c", "A\0b", "'; DROP TABLE pins; --", "007", "🏠" * 300, "one\ntwo"]
    for text in texts:
        book.add(text, "ada")
    assert [phrase.text for phrase in book.phrases()] == texts


@pytest.mark.parametrize(
    ("text", "length", "seed", "error", "cause"),
    [
        (" \n", 1, 1, RequestError, "empty"),
        ("a\ud800", 1, 1, RequestError, "surrogate"),
        ("a" * 301, 1, 1, LimitError, "300"),
        ("a", 60 * 24_000 + 1, 1, LimitError, "60 s"),
        ("a", 0, 1, RequestError, "empty"),
        ("a", 1, 2**63, RequestError, "seed"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(book, text, length, seed, error, cause):
    with pytest.raises(error, match=cause):
        book.pin(text, "ada", take(1, length), seed)
    assert book.pinned(text, "ada") is None
    assert not book.path.exists()


def test_a_full_book_refuses_only_new_phrases(tmp_path):
    book = PhraseBook(tmp_path, max_phrases=2)
    book.add("a", "ada")
    book.add("b", "ada")
    with pytest.raises(LimitError, match="2 phrases"):
        book.add("c", "ada")
    book.pin("a", "ada", take(1), 1)
    book.remove("b", "ada")
    book.add("c", "ada")


def test_revision_follows_every_change_by_anyone(book, tmp_path):
    other, seen = PhraseBook(tmp_path), [book.revision()]
    for change in [
        lambda: book.add("a", "ada"),
        lambda: other.pin("a", "ada", take(1), 1),
        lambda: other.pin("a", "ada", take(2), 1),
        lambda: book.unpin("a", "ada"),
        lambda: shutil.copy(FORMAT_1, tmp_path / "backup").replace(book.path),
        lambda: other.remove(FROZEN[0].text, FROZEN[0].voice),
        lambda: book.path.write_bytes(b"rubbish"),
        lambda: shutil.copy(FORMAT_1, book.path),
    ]:
        change()
        assert book.revision() not in seen
        seen.append(book.revision())
        assert book.revision() == seen[-1]
    assert_frozen(book)
    book.path.unlink()
    assert book.revision() != seen[-1]
    assert book.phrases() == []
    other.close()


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda path: overwrite(path, 0, b"not a database"), "backup"),
        (lambda path: sql(path, "DROP TABLE pins"), "backup"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "other database"),
        (lambda path: sql(path, "PRAGMA user_version = 2"), "upgrade"),
    ],
)
def test_an_unreadable_book_is_explained_and_left_alone(book, spoil, advice):
    book.pin("a", "ada", take(1), 1)
    spoil(book.path)
    before = book.path.read_bytes()
    for call in (book.phrases, lambda: book.pinned("a", "ada"), lambda: book.add("b", "ada")):
        with pytest.raises(StoreError, match=advice) as caught:
            call()
        assert str(book.path) in str(caught.value)
    assert book.path.read_bytes() == before


def test_a_damaged_pin_can_be_replaced(book):
    book.pin("a", "ada", take(1), 1)
    overwrite(book.path, book.path.read_bytes().index(take(1).samples[:8].tobytes()), b"oops")
    with pytest.raises(StoreError, match="pin another"):
        book.pinned("a", "ada")
    book.pin("a", "ada", take(2), 2)
    assert same(book.pinned("a", "ada"), take(2))


def test_damage_anywhere_is_harmless_or_reported(book):
    whole, rng, reported = FORMAT_1.read_bytes(), random.Random(1), 0
    for _ in range(600):
        book.close()
        book.path.write_bytes(contents := damaged(whole, rng))
        try:
            assert_frozen(book)
        except StoreError:
            reported += 1
        assert book.path.read_bytes() == contents
    assert reported > 100


def test_reads_go_on_while_a_commit_locks_the_file(book, monkeypatch):
    shutil.copy(FORMAT_1, book.path)
    connect, commits = sqlite3.connect, []

    class Pausing(sqlite3.Connection):
        def execute(self, statement, *values):
            if statement == "COMMIT":
                with (
                    closing(connect(book.path, timeout=0)) as db,
                    pytest.raises(sqlite3.OperationalError, match="locked"),
                ):
                    db.execute("SELECT * FROM phrases")
                commits.append(pool.submit(assert_frozen, book).result(timeout=10))
            elif statement == "BEGIN IMMEDIATE":
                # A take that outgrows the page cache locks readers out, just as a commit does.
                super().execute("PRAGMA cache_size = 10")
            return super().execute(statement, *values)

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Pausing))
    with ThreadPoolExecutor() as pool:
        book.pin("a", "ada", take(5, 100_000), 5)
    assert commits


@pytest.mark.parametrize("fail", ["limit_files(60_000)", "make_read_only()"])
def test_a_disk_that_refuses_writes_is_explained_and_loses_nothing(book, tmp_path, fail):
    book.pin("a", "ada", take(1), 1)
    code = f"""
        book = PhraseBook(folder)
        {fail}
        try:
            book.pin("a", "ada", take(2, 50_000), 2)
        except StoreError as error:
            logging.error(error)
        assert same(book.pinned("a", "ada"), take(1))
        make_writable()
    """
    logged = finish(start(tmp_path, code))
    assert str(book.path) in logged and "free space" in logged
    assert same(book.pinned("a", "ada"), take(1))


def test_threads_and_processes_lose_none_of_each_others_pins(book, tmp_path):
    code = """
        book = PhraseBook(folder)
        for n in range(20):
            book.pin(str(n), "child", take(n), n)
            print(flush=True)
    """
    child = start(tmp_path, code)
    child.stdout.readline()

    def pin(voice):
        for n in range(20):
            book.pin(str(n), voice, take(n), n)
            assert same(book.pinned(str(n), voice), take(n))

    with ThreadPoolExecutor() as pool:
        list(pool.map(pin, ["ada", "ben"]))
    finish(child)
    assert len(book.phrases()) == 60


def test_kill_9_never_loses_an_acknowledged_pin(book, tmp_path):
    code = """
        book = PhraseBook(folder)
        print("ready", flush=True)
        for n in range(int(sys.argv[2]), 10**6):
            book.pin(str(n % 5), "ada", take(n, 30_000 + n % 7 * 9000), n)
            os.write(1, b"%d\\n" % n)
    """
    rng, kept = random.Random(5), {}
    for round_number in range(10):
        first = round_number * 10_000
        with start(tmp_path, code, first) as child:
            assert child.stdout.readline() == "ready\n"
            # The first kills land while the file is being made.
            time.sleep(rng.uniform(0, 0.004 if round_number < 3 else 0.08))
            child.kill()
            acknowledged = [int(line) for line in child.stdout]
        assert child.returncode == -signal.SIGKILL
        kept |= {str(n % 5): n for n in acknowledged}
        unsure = first + len(acknowledged)
        found = {phrase.text: phrase.seed for phrase in book.phrases()}
        assert found in (kept, kept | {str(unsure % 5): unsure})
        for text, n in found.items():
            assert same(book.pinned(text, "ada"), take(n, 30_000 + n % 7 * 9000))
        kept = found
    assert kept
