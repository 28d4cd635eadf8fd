"""What a pin says is kept beside it, in a table that a book of format 1 may lack."""

import shutil
from contextlib import closing

from tests.store.support import sql, take
from tests.store.test_book import FORMAT_1, FROZEN, assert_frozen
from wyoming_vibevoice.store.book import PhraseBook


def test_words_are_added_to_a_book_without_them_and_it_stays_format_1(tmp_path):
    with closing(PhraseBook(tmp_path)) as book:
        shutil.copy(FORMAT_1, book.path)
        _, door, home = book.phrases()
        assert door.spoken is home.spoken is None
        book.note_spoken({door: "Tür\ngeöffnet.", home: "ただいま。"})
        assert_frozen(book)
        assert int.from_bytes(book.path.read_bytes()[60:64]) == 1
        assert [p.spoken for p in book.phrases()] == [None, "Tür\ngeöffnet.", "ただいま。"]
        book.remove(FROZEN[2].text, FROZEN[2].voice)
    assert "ただいま。".encode() not in (tmp_path / "phrases.db").read_bytes()


def test_words_never_pass_for_those_of_another_recording(tmp_path):
    with closing(PhraseBook(tmp_path)) as book:
        book.pin("a", "ada", take(1), 1, "one")
        [old] = book.phrases()
        book.pin("a", "ada", take(2), 2)  # as a release does that keeps no words
        book.note_spoken({old: "one"})
        assert book.phrases()[0].spoken is None
        book.pin("a", "ada", take(3), 3, "three")
        sql(book.path, "UPDATE spoken SET words = x'00'")
        assert book.phrases()[0].spoken is None and book.pinned("a", "ada")
