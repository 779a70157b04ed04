"""Bringing a params.yaml of format 2 to format 3, in which a price file says when it is known.

Format 2 took any price file to be day-ahead. That is written out, so that no result changes.
"""

from __future__ import annotations

from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from rlyard.pipeline.params.document import dump_yaml, in_one_line, parse_yaml, set_value, value_at
from rlyard.pipeline.params.preset_record import Change, split_record, with_record
from rlyard.pipeline.params.schema import PARAMS

PUBLISHED = DoubleQuotedScalarString("13:00")
_KEYS = ("site.import_price", "site.export_price")


def to_format_3(text: str) -> tuple[str, list[str]]:
    """Return the new text of params.yaml, and the keys of the prices that got `published`."""
    text, record = split_record(text)
    document = parse_yaml(text, PARAMS)
    keys = [key for key in _KEYS if _lacks_publication(value_at(document, key))]
    for key in keys:
        price = value_at(document, key)
        if isinstance(price, str):
            set_value(document, key, in_one_line(_with_publication(price)))
        elif price.fa.flow_style() or price.merge:
            price["published"] = PUBLISHED
        elif "published" not in price:  # At the end it would follow the next key's comments.
            price.insert(0, "published", PUBLISHED)
    set_value(document, "format_version", 3)
    for changes in record.values():  # A preset can take back only a value that it recognises.
        for key in changes.keys() & _KEYS:
            changes[key] = Change(*map(_with_publication, changes[key]))
    return with_record(dump_yaml(document), record), keys


def _lacks_publication(price: Any) -> bool:
    if isinstance(price, dict):
        return bool(price.get("file")) and "published" not in price
    return isinstance(price, str)


def _with_publication(price: Any) -> Any:
    if not _lacks_publication(price):
        return price
    return ({"file": price} if isinstance(price, str) else price) | {"published": PUBLISHED}
