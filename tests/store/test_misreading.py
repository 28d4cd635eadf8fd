"""What the stores must not pass over in silence."""

from contextlib import closing

import pytest

from tests.store.support import finish, same, start, take
from wyoming_vibevoice.errors import StoreError
from wyoming_vibevoice.store.book import PhraseBook


@pytest.fixture
def book(tmp_path):
    with closing(PhraseBook(tmp_path)) as book:
        yield book


@pytest.mark.parametrize("length", [0, 1])
def test_a_book_that_has_lost_its_contents_is_reported_and_left_alone(book, length):
    book.pin("a", "ada", take(1), 1)
    assert book.phrases()
    book.path.write_bytes(left := book.path.read_bytes()[:length])
    for call in (book.phrases, lambda: book.pinned("a", "ada"), lambda: book.add("b", "ada")):
        with pytest.raises(StoreError, match=r"the file is empty.*backup"):
            call()
    assert book.path.read_bytes() == left
    book.path.unlink()
    book.pin("b", "ada", take(2), 2)
    assert same(book.pinned("b", "ada"), take(2))


def test_a_link_to_a_missing_book_is_reported(book, tmp_path):
    book.path.symlink_to(tmp_path / "unmounted" / "phrases.db")
    with pytest.raises(StoreError, match=r"link to .*unmounted"):
        book.phrases()


def test_a_first_save_that_fails_leaves_no_empty_book(book, tmp_path):
    code = """
        limit_files(0)
        try:
            PhraseBook(folder).add("a", "ada")
        except StoreError as error:
            logging.error(error)
    """
    assert "cannot write" in finish(start(tmp_path, code))
    assert not list(tmp_path.iterdir())


def test_clearing_a_read_only_cache_fails(tmp_path):
    code = """
        from wyoming_vibevoice.cli import main

        cache = TakeCache(folder, 1 << 22)
        cache.put("a", take(1), 1)
        cache.close()
        make_read_only()
        assert main(["phrases", "clear-cache", f"--data-dir={folder}"]) == 1
        make_writable()
        assert same(cache.best("a"), take(1))
    """
    assert "takes.db cannot be cleared: Permission denied" in finish(start(tmp_path, code))
