"""Making each price file in params.yaml say when its prices are known, as format 3 requires.

Earlier formats took any price file to be day-ahead. That is written out, so that no result changes.
"""

from __future__ import annotations

from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from rlyard.pipeline.params.document import dump_yaml, in_one_line, parse_yaml, set_value, value_at
from rlyard.pipeline.params.preset_record import Change, split_record, with_record
from rlyard.pipeline.params.schema import PARAMS

_PUBLISHED = DoubleQuotedScalarString("13:00")
_KEYS = ("site.import_price", "site.export_price")


def add_publication_times(text: str) -> tuple[str, list[str]]:
    """Return the new text of params.yaml, and a line for the user if a price was changed."""
    text, record = split_record(text)
    document = parse_yaml(text, PARAMS)
    keys = [key for key in _KEYS if _lacks_publication(value_at(document, key))]
    for key in keys:
        price = value_at(document, key)
        if isinstance(price, str):
            set_value(document, key, in_one_line(_with_publication(price)))
        elif price.fa.flow_style() or price.merge:
            price["published"] = _PUBLISHED
        elif "published" not in price:  # At the end it would follow the next key's comments.
            price.insert(0, "published", _PUBLISHED)
    for changes in record.values():  # A preset can take back only a value that it recognises.
        for key in changes.keys() & _KEYS:
            changes[key] = Change(*map(_with_publication, changes[key]))
    note = (
        f'  Wrote published: "{_PUBLISHED}" into {" and ".join(keys)}, as was assumed so far. '
        "If those prices are not known a day ahead, change it to never."
    )
    return with_record(dump_yaml(document), record), [note] if keys else []


def _lacks_publication(price: Any) -> bool:
    if isinstance(price, dict):
        return bool(price.get("file")) and "published" not in price
    return isinstance(price, str)


def _with_publication(price: Any) -> Any:
    if not _lacks_publication(price):
        return price
    return ({"file": price} if isinstance(price, str) else price) | {"published": _PUBLISHED}
