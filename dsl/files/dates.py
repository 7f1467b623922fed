"""Dates as ISO text, so that they match however each file spells them."""

import datetime
import re

from plainopt.dsl.files.cells import text_of

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
TIME = r"(?:[ T](?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d))?)?"
MONTH_NAME = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
CERTAIN = [
    r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
    rf"(?P<d>\d\d?)[- ]{MONTH_NAME}[- ](?P<y>\d{{4}})",
    rf"{MONTH_NAME} (?P<d>\d\d?),? (?P<y>\d{{4}})",
]
DAY_FIRST = r"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<y>\d{4})"
MONTH_FIRST = r"(?P<m>\d\d?)[-/](?P<d>\d\d?)[-/](?P<y>\d{4})"  # Nobody writes this order with points.
SPELLINGS = {"dmy": [*CERTAIN, DAY_FIRST], "mdy": [*CERTAIN, MONTH_FIRST]}


def iso(text: str, order: str) -> str | None:
    for spelling in SPELLINGS[order]:
        if match := re.fullmatch(spelling + TIME, text, re.IGNORECASE):
            month = int(match["m"]) if match["m"].isdigit() else MONTHS.index(match["m"].lower()) + 1
            year, day, hour, minute, second = (int(match[part] or 0) for part in "ydHMS")
            try:
                return text_of(datetime.datetime(year, month, day, hour, minute, second))
            except ValueError:
                return None
    return None


def readings(texts: list[str], order: str | None) -> list[list[str]]:
    """The different ways to read `texts` as dates: none if they are not all dates, two if the order is in doubt."""
    found: list[list[str]] = []
    for candidate in [order] if order else SPELLINGS:
        dates = []
        for text in texts:
            if (date := text and iso(text, candidate)) is None:
                break
            dates.append(date)
        else:
            if dates not in found:
                found.append(dates)
    return found
