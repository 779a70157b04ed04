"""`rlyard data meters`: how meter, price and carbon files are read, with no workspace."""

from __future__ import annotations

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar

from typer import Argument, Option

from rlyard.system.errors import UserError

_PREFIXES = ("site.", "district.", "meters.")
_FILE_KEYS = ("tariff", "carbon", "import_price", "export_price")
_HEADER_KEYS = (
    *("load", "pv", "import", "export", "net", "charge", "discharge", "battery_net"),
    *("ignore", "column", "sheet"),
)


class Quantity(StrEnum):
    TARIFF = "tariff"
    CARBON = "carbon"


def meters(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Or folders and globs.")],
    settings: Annotated[
        list[str] | None,
        Option(
            "-S", "--set", metavar="KEY=VALUE", help="A key of `meters`, or `column` and `unit`."
        ),
    ] = None,
    quantity: Annotated[
        Quantity | None, Option("--as", help="Read one file of prices or carbon intensities.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show how meter exports are read: each column, the period, the gaps and the totals."""
    from ruamel.yaml import YAML

    from rlyard.readers.meters.config import ReadingConfig, SeriesFile
    from rlyard.readers.meters.day_ahead import says_day_ahead
    from rlyard.readers.meters.side_series import SeriesRequest, chosen_channel
    from rlyard.readers.meters.summary import summarise_meters, summarise_series
    from rlyard.tasks.district.meters.config import MetersConfig

    class Config(MetersConfig):
        key: ClassVar[str] = "meters"
        shortest_step: ClassVar[int] = 60

    paths, values = _files(files), _values(settings or [])
    if quantity and len(paths) > 1:
        raise UserError(f"--as {quantity} reads one file, but {len(paths)} are given.")
    source: dict[str, Any] = {"file": str(paths[0])}
    if quantity:
        for key in _FILE_KEYS:
            source |= own if isinstance(own := values.pop(key, None), dict) else {}
        source |= {key: values.pop(key) for key in ("column", "unit") if key in values}
    published = values.pop("published", None) or source.pop("published", None)
    config = Config.parse(values, "-S")
    try:
        if quantity:
            wanted = SeriesRequest(quantity, quantity, SeriesFile.parse(source, "-S"))
            summary = summarise_series(wanted, config)
        else:
            summary = summarise_meters(paths, config)
    except UserError as error:
        example = (
            "column='A header'" if quantity else "load='A header' or -S \"load=['One', 'Two']\""
        )
        raise UserError(
            f"{error}\nHere, give a key as -S KEY=VALUE, such as -S {example}."
        ) from None
    if as_json:
        print(json.dumps(summary.figures))
        return
    block: dict[str, Any] = {"data": files[0] if len(files) == 1 else files}
    if quantity == Quantity.TARIFF:
        if published:
            source["published"] = published
        elif not says_day_ahead(chosen_channel(wanted, config)):
            summary.lines.append(
                "The file doesn't say that its prices are day-ahead, so the site needs to know "
                "when they are published. Add -S published=13:00, or never for a real-time tariff."
            )
    if quantity:
        key = "import_price" if quantity == Quantity.TARIFF else "carbon"
        block = {key: source if len(source) > 1 else source["file"]}
    district_only = MetersConfig.model_fields.keys() - ReadingConfig.model_fields.keys()
    if reading := {key: value for key, value in values.items() if key not in district_only}:
        block["meters"] = reading
    district = f"this is meters.{quantity}" if quantity else "the same keys go under district"
    print(*summary.lines, "", f"For params.yaml (in a district, {district}):", "", sep="\n")
    yaml = YAML()
    yaml.width = 10_000
    yaml.dump({"site": block}, sys.stdout)


def _files(sources: list[str]) -> list[Path]:
    from rlyard.readers.meters.files import tables_at

    for source in sources:
        if not tables_at(source):
            raise UserError(f"{source} is not a file, and holds no CSV, xlsx or XML file.")
    return list(dict.fromkeys(file for source in sources for file in tables_at(source)))


def _values(settings: list[str]) -> dict[str, Any]:
    """Return the dotted keys as nested blocks. A header needs no quotes, whatever it holds."""
    from rlyard.pipeline.params.file import parse_settings
    from rlyard.system.settings import merged

    values: dict[str, Any] = {}
    for setting in settings:
        key, _, text = (part.strip() for part in setting.partition("="))
        for prefix in _PREFIXES:
            key = key.removeprefix(prefix)
        *blocks, last = key.lstrip(".").split(".")
        is_header = last in _HEADER_KEYS or last.endswith("_column")
        is_quoted = text[:1] + text[-1:] in ("[]", "''", '""', "")
        value: Any = text if is_header and not is_quoted else parse_settings([setting]).popitem()[1]
        for name in reversed([*blocks, last]):
            value = {name: value}
        values = merged(values, value)
    return values
