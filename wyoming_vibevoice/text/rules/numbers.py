"""The rules for whatever starts with a number, in the order to try them."""

from wyoming_vibevoice.text.rules import amounts, clock, codes, dates, ranges

RULES = (
    dates.first_of_days,
    dates.date,
    codes.code,
    codes.phone,
    clock.time,
    codes.dotted,
    codes.chained,
    ranges.pair,
    amounts.amount,
)
