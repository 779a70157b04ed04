"""What a file's name and folders say: whose meter it is, apart from its period and its phase."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

from rlyard.readers.cells import visible_text
from rlyard.readers.meters.vocabulary import role_of
from rlyard.readers.tables import plain_name

_MONTHS = (
    "jan|january|januar|januari|janv|janvier|gen|gennaio|ene|enero|jänner",
    "feb|february|februar|februari|f[eé]v|f[eé]vr|f[eé]vrier|febbraio|febrero",
    "mar|march|mär|mrz|märz|maerz|mrt|maart|mars|marzo",
    "apr|april|avr|avril|aprile|abr|abril",
    "may|mai|mei|mag|maggio|mayo",
    "jun|june|juni|juin|giu|giugno|junio",
    "jul|july|juli|juil|juillet|lug|luglio|julio",
    "aug|august|augustus|ao[uû]t|ago|agosto",
    "sep|sept|september|septembre|settembre|septiembre",
    "oct|october|okt|oktober|octobre|ott|ottobre|octubre",
    "nov|november|novembre|noviembre",
    "dec|december|dez|dezember|d[eé]cembre|déc|dic|dicembre|diciembre",
)
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[t _-]?\d\d[-_.:h]?\d\d(?:[-_.:]?\d\d)?z?)?"


def _numbers(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\d)(?:{'|'.join(patterns)})(?!\d)", re.IGNORECASE)


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{'|'.join(patterns)})(?![^\W\d_])", re.IGNORECASE)


_WHOLE_DATES = _numbers(
    rf"{_YEAR}(?P<a>[-_. ]?){_MONTH}(?P=a){_DAY}(?:(?![-_ ]{_YEAR}[-_.]?{_MONTH}){_TIME})?",
    rf"{_YEAR}-\d\d?-\d\d?",
    rf"\d\d?(?P<b>[-.])\d\d?(?P=b)(?:{_YEAR}|\d\d)",
    rf"{_DAY}(?P<c>[_ ]?){_DAY}(?P=c){_YEAR}",
)
_YEARS_AND_MONTHS = _numbers(rf"{_YEAR}[-_. m]?{_MONTH}", rf"{_YEAR}[-_][1-9]")
_MONTHS_AND_YEARS = _numbers(rf"{_MONTH}[-.]?{_YEAR}")
_PERIODS = _words(
    *(rf"(?:{month})(?:[-_ ']?\d\d(?!\d))?" for month in _MONTHS),
    r"(?:q|quarter|week|wk|kw|month|monat|maand|mois|day|tag|dag|jour|year|jahr|part|teil|deel)"
    r"[-_ ]?\d{1,3}(?!\d)",
    r"spring|summer|autumn|fall|winter|(?:first|second|1st|2nd)[-_ ]half",
)
_COPIES = _words(r"(?:copy|kopie|copie|copia)(?: of| von| \d{1,2}$)?")
_COPY_NUMBERS = re.compile(r"\(\d{1,4}\)")
# What a portal adds to tell its downloads apart: a UUID, a hash, or the Unix time.
_DOWNLOAD_MARKS = re.compile(
    r"(?<![^\W_])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{8,}"
    r"|1[5-9]\d{8}(?:\d{3})?)(?![^\W_])",
    re.IGNORECASE,
)
_PHASE = re.compile(
    r"(?:(?:(?<![a-z])|(?<=[a-z])(?=(?-i:[A-Z])))(?:phase|fase|ph)[-_ ]?l?(?P<named>[123abcrst])"
    r"|(?:(?<![^\W_])|(?-i:(?<=[a-z])(?=L)))l(?P<line>[123]))(?![^\W_])",
    re.IGNORECASE,
)
_BUILDING = re.compile(
    r"flat|home|house|household|building|bldg|site|apt|apartment|unit|customer|tenant|room|floor"
    r"|shop|meter|wohnung|haus|zähler|huis|woning|maison|casa|piso"
)
_VERSIONS = {
    *("new", "old", "final", "fixed", "corrected", "updated", "revised", "latest", "again", "v"),
    *("partial", "full", "complete", "duplicate", "dup", "backup", "redownload", "overlap"),
    *("to", "from", "until", "bis", "data", "download", "downloads", "readings"),
}


@dataclass(frozen=True)
class FileName:
    """A file's name and folders, without the dates, copy numbers and phase in them."""

    folder: str  # The folders that tell it apart from the other files.
    stem: str
    phase: str  # L1, L2, L3, or nothing.

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(f"{self.folder} {self.stem}")

    @property
    def names_a_building(self) -> bool:
        """Return whether the name picks out a building, as `flat 2` and `house_a` do."""
        words = self.words
        return any(
            _BUILDING.fullmatch(word) and (after.isdigit() or len(after) == 1)
            for word, after in pairwise(words)
        )

    def without_counters(self, most: int | None = None) -> tuple[str, ...]:
        """Return the words, without the last `most` small numbers and words such as `new`.

        The number in `flat 2` or `b2` is no counter, since it names a building.
        """
        words = self.words
        counters = [
            place
            for place, (before, word) in enumerate(zip(("", *words), words, strict=False))
            if re.fullmatch(r"\d{1,3}", word)
            and not (_BUILDING.fullmatch(before) or re.fullmatch("[a-uw-z]", before))
        ]
        left_out = counters[-most:] if most else counters
        return tuple(w for i, w in enumerate(words) if i not in left_out and w not in _VERSIONS)


def words_of(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|[^\W\d_]+", plain_name(text)))


def without_flows(name: str) -> tuple[str, ...]:
    """Return a name's words, without those such as `load` and `pv`."""
    return tuple(word for word in words_of(name) if not role_of(word))


def name_of(path: Path, root: Path, own_number: int | None = None) -> FileName:
    """Read the name of a file below `root`. `own_number` is the month or the day that it covers."""
    folders = path.absolute().parent.relative_to(root).as_posix()
    folders = re.sub(rf"(?<![^/]){_YEAR}(/\d\d?){{1,2}}(?![^/])", "", folders)  # As in 2024/03/31.
    folder = " ".join(map(without_period, folders.split("/")))
    stem = without_period(path.stem)
    is_dated = stem != _tidy(_numbers(_YEAR).sub(" ", visible_text(path.stem)))
    if own_number and not is_dated:  # As in home_03.csv, with the readings of March.
        stem = _tidy(re.sub(rf"(?<!\d){own_number:02}$", "", stem))
    phase = phase_in(stem) or phase_in(folder)
    return FileName(_tidy(_PHASE.sub(" ", folder)), _tidy(_PHASE.sub(" ", stem)), phase)


def without_period(text: str) -> str:
    text = visible_text(text)
    for pattern in (_DOWNLOAD_MARKS, _WHOLE_DATES, _YEARS_AND_MONTHS, _MONTHS_AND_YEARS):
        text = pattern.sub(" ", text)
    for pattern in (_COPY_NUMBERS, _COPIES, _PERIODS, _numbers(_YEAR)):
        text = pattern.sub(" ", text)
    return _tidy(text)


def gives_a_date(text: str) -> bool:
    patterns = _WHOLE_DATES, _YEARS_AND_MONTHS, _MONTHS_AND_YEARS, _PERIODS
    return any(each.search(text) for each in patterns)


def _tidy(text: str) -> str:
    return re.sub(r"[-_. ]{2,}", " ", text).strip("-_. ")


def phase_in(text: str) -> str:
    """Return L1, L2 or L3 if the text names one phase, and otherwise nothing."""
    marks = [(found["named"] or found["line"]).lower() for found in _PHASE.finditer(text)]
    phases = {f"L{'123abcrst'.index(mark) % 3 + 1}" for mark in marks}
    return phases.pop() if len(phases) == 1 else ""


def without_phase(header: str) -> str:
    return " ".join(re.sub(r"\(\s*\)|\([ABC]\)", " ", _PHASE.sub(" ", header)).split())


def names_day(path: Path, day: date) -> bool:
    """Return whether the path clearly gives this day or its month, as `2024-02-01` and `Feb` do."""
    month = rf"(?<!\d)(?<!\d[.-]){day.year}[-_./ ]?{day.month:02}"
    ending = rf"(?:[-_./ ]?{day.day:02}(?!\d)|(?![-_./ ]?\d))"
    in_numbers = re.search(month + ending, "/".join(path.parts[-3:]))
    return bool(in_numbers or _words(_MONTHS[day.month - 1]).search(path.stem))
