"""Simple LaTeX, as agents write it in sums, turned into the signs that the rules read."""

import re

from wyoming_vibevoice.text.cursor import Cursor, Lexicon

_FRACTIONS = ("\\frac{", "\\dfrac{", "\\tfrac{")
_OPENERS, _CLOSERS = ("\\(", "\\["), ("\\)", "\\]")
_COMMANDS = Lexicon(
    {
        **dict.fromkeys((*_FRACTIONS, *_OPENERS, *_CLOSERS), ""),
        **dict.fromkeys(("\\text{", "\\mathrm{", "\\mathbf{", "\\textbf{", "\\boxed{"), ""),
        **dict.fromkeys(("\\left", "\\right"), ""),
        **dict.fromkeys(("\\,", "\\;", "\\quad"), " "),
        **dict.fromkeys(("^\\circ", "^{\\circ}", "\\degree"), "°"),
        **dict.fromkeys(("\\times", "\\cdot"), "×"),
        **dict.fromkeys(("\\le", "\\leq"), "≤"),
        **dict.fromkeys(("\\ge", "\\geq"), "≥"),
        **{"\\div": "÷", "\\pm": "±", "\\approx": "≈", "\\neq": "≠", "\\sqrt{": "√"},
    }
)
# In a formula a hyphen is a minus, unless it follows a word or may join a range.
_MINUS = re.compile(r"(?<![^\W\d_]{2})(?:(?<!\d)-|-(?!\d))")
_FORMULA = re.compile(r"(?:[-−(√]*\w[^$\n]*)(?<![\s\-−–])\$(?!\d)")
_FORMULA_END = re.compile(r"\$.|\n|[.!?]\s")
# After "$5" any word settles it, so that a price holds little back.
_PRICE_END = re.compile(r"\$.|\n|[.!?]\s|[a-z]{3}|[a-z]{2} |[^\x00-\u2fff]")


class Commands:
    """The part that is markup: backslashes, braces and `$$`."""

    def __init__(self) -> None:
        self._in_formula = False
        self._open_fractions = 0

    def take(self, cursor: Cursor) -> str | None:
        """What the LaTeX here stands for; None if there is none."""
        character = cursor.peek()
        if character in "\\^" and (found := cursor.take_entry(_COMMANDS)):
            command, sign = found
            _settle(cursor, sign)
            self._open_fractions += command in _FRACTIONS
            self._in_formula = command in _OPENERS or (self._in_formula and command not in _CLOSERS)
            return sign
        if character == "$" and cursor.peek(1) == "$" and (self._in_formula or _opens(cursor)):
            cursor.at += 2
            _settle(cursor, "")
            self._in_formula = not self._in_formula
            return ""
        if character == "}" and self._open_fractions and cursor.peek(1) == "{":
            is_numeric = cursor.previous.isdigit() and cursor.peek(2).isdigit()
            cursor.at += 2
            self._open_fractions -= 1
            return "/" if is_numeric else "÷"
        if character == "-" and self._in_formula:
            cursor.peek(1)  # the pattern looks that far
            if _MINUS.match(cursor.text, cursor.at):
                cursor.at += 1
                return "−"
        if character == "\n" and cursor.previous == "\n":  # a formula that was never closed
            self._in_formula, self._open_fractions = False, 0
        return None


def _settle(cursor: Cursor, sign: str) -> None:
    """Markup looks behind what it drops, and state must not change before that can fail."""
    if not sign:
        cursor.peek()


def _opens(cursor: Cursor) -> bool:
    """Whether "$$" opens a formula; it is a price level too."""
    first = cursor.peek(3) if cursor.peek(2) == " " else cursor.peek(2)
    return cursor.previous == "\n" or first.isalnum() or first == "\\" or cursor.peek(2) == "-"


def blank_dollars(cursor: Cursor) -> bool:
    """Overwrite the dollar signs of a formula that opens here, so that none is read as money.

    This is the reader's job: markup that waited to tell "$5" from "$5$" would stay silent through
    a pause in the text.
    """
    start, text = cursor.at, cursor.text
    if cursor.previous.isalnum() or cursor.previous in "-−–":
        return False
    cursor.at += 1
    formula = cursor.look(_FORMULA, _FORMULA_END if cursor.peek().isalpha() else _PRICE_END, 120)
    cursor.at = start
    if formula:
        cursor.text = f"{text[:start]} {_MINUS.sub('−', formula[0][:-1])} {text[formula.end() :]}"
    return bool(formula)
