"""Finding the key of a schema that made CityLearn fail, by trying the release's own classes.

Every block with a `type` is checked against that class, and then built alone, with one attribute
left out at a time. If no block is at fault, the key is the one without which the schema runs, or
else the one that the error's text names.
"""

from __future__ import annotations

import copy
import difflib
import inspect
import pkgutil
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from importlib.metadata import version
from operator import getitem
from typing import Any

Key = tuple[str, ...]
_UNUSED_BLOCKS = ("agent", "reward_function")
_MOST_TRIALS, _TRIAL_STEPS = 80, 3
_LATER_RELEASE = " If it is from a later release, use the citylearn-3 rules."


class SchemaFault(Exception):
    """A fault whose message already names its key."""


def check_blocks(schema: dict[str, Any]) -> None:
    """Raise for an unknown class, and for a misspelt attribute that a class would ignore."""
    for key, block in _typed_blocks(schema):
        known = _parameters(_class_of(key, block))
        for name in block.get("attributes") or ():
            is_known = name in known or name.endswith("filename")  # Those become file paths.
            if not is_known and (hint := _nearest(name, known, 0.85)):
                raise SchemaFault(f"unknown key {_dotted(key)}.attributes.{name}.{hint}")


def check_observations(env: Any) -> None:
    """Raise for an active observation that the release leaves out, as 3.0.2 does."""
    for building in env.buildings:
        seen = building.observations
        seen = seen() if callable(seen) else seen
        if unknown := [name for name in building.active_observations if name not in seen]:
            raise SchemaFault(
                f"observations.{unknown[0]} is active, but {building.name} has no such "
                f"observation.{_nearest(unknown[0], _observations_of(building))}"
            )


def explain(error: Exception, schema: dict[str, Any]) -> str:
    """Return the key that caused this error and the cause, or the cause alone if no key did."""
    if isinstance(error, SchemaFault):
        return str(error)
    building = _building_in(error, schema)
    name = building if isinstance(building, str) else getattr(building, "name", None)
    if name:
        schema = schema | {"buildings": {name: schema["buildings"][name]}}
    for key, block in _typed_blocks(schema):
        with suppress(SchemaFault):
            if fault := _fault_of_block(key, block, error):
                return fault
    named = _keys_named_by(error, schema)
    if named and (fault := _explain_unknown_name(error, *named[0], building)):
        return fault
    place = _key_that_stops(schema)
    keys = [key for key, _ in named if key[: len(place)] == place][:3] or [place]
    places = " and ".join(map(_dotted, keys)) or (f"buildings.{name}" if name else "the schema")
    if isinstance(error, KeyError):
        return f"{places} lacks the key {error}."
    return f"{places}: {_cause(error)}".replace(f"{schema['root_directory']}/", "")


def _walk(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield every key in use below this one, with its value."""
    for name, inner in value.items() if isinstance(value, dict) else ():
        is_off = isinstance(inner, dict) and False in (inner.get("active"), inner.get("include"))
        if not is_off and (key or name not in _UNUSED_BLOCKS):
            yield (*key, name), inner
            yield from _walk(inner, (*key, name))


def _typed_blocks(schema: dict[str, Any]) -> Iterator[tuple[Key, dict[str, Any]]]:
    for key, value in _walk(schema):
        is_typed = isinstance(value, dict) and isinstance(value.get("type"), str)
        if is_typed and "attributes" not in key and ("." in value["type"] or "attributes" in value):
            yield key, value


def _dotted(key: Key) -> str:
    return ".".join(key)


def _nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str:
    found = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {found[0]}?" if found else ""


def _is_latest_release() -> bool:
    return version("citylearn").startswith("3.")


def _advice_on_unknown(word: str, choices: Iterable[str]) -> str:
    return _nearest(word, choices, 0.8) or ("" if _is_latest_release() else _LATER_RELEASE)


def _cause(error: BaseException) -> str:
    text = " ".join(str(error).split()).rstrip(".")
    if not text:  # A bare `assert` says what it wants only in its source.
        text = f"it fails at `{traceback.extract_tb(error.__traceback__)[-1].line}`"
    is_worded = isinstance(error, AssertionError | ValueError)
    return f"{text}." if is_worded else f"{text} ({type(error).__name__})."


def _class_of(key: Key, block: dict[str, Any]) -> type:
    module, _, name = block["type"].rpartition(".")
    known: list[str] = []
    if not module:
        raise SchemaFault(
            f"{_dotted(key)}.type is {name!r}, but should start with its module, as "
            "citylearn.energy_model.Battery does."
        )
    with suppress(ImportError, ValueError, AttributeError):
        classes = dict(inspect.getmembers(pkgutil.resolve_name(f"{module}:"), inspect.isclass))
        if name in classes:
            return classes[name]
        known = list(classes)
    raise SchemaFault(
        f"{_dotted(key)}.type is {block['type']!r}, but there is no such class."
        + _advice_on_unknown(name, known)
    )


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    """Return the named parameters of a class and of those that it inherits from."""
    return {
        name: parameter
        for each in reversed(kind.__mro__[:-1])
        if inspect.isfunction(construct := vars(each).get("__init__"))
        for name, parameter in list(inspect.signature(construct).parameters.items())[1:]
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _fault_of_block(key: Key, block: dict[str, Any], error: Exception) -> str | None:
    kind, attributes = _class_of(key, block), block.get("attributes") or {}
    known, prefix = _parameters(kind), f"{_dotted(key)}.attributes"
    for name in attributes:
        if name not in known and isinstance(error, TypeError) and repr(name) in str(error):
            return f"unknown key {prefix}.{name}.{_advice_on_unknown(name, known)}"
    if isinstance(error, TypeError) and "missing" in str(error) and kind.__name__ in str(error):
        for name in known.keys() - attributes.keys():
            if repr(name) in str(error):
                return f"{prefix}.{name} is missing."
    if (alone := _error_when_built(kind, attributes)) == _cause(error):
        for name, value in attributes.items():
            others = {other: v for other, v in attributes.items() if other != name}
            if _error_when_built(kind, others) != alone:
                return f"{prefix}.{name} is {value!r}{_wanted_type(known.get(name), value, alone)}"
    for name, value in attributes.items():
        if wanted := _wanted_type(known.get(name), value):
            return f"{prefix}.{name} is {value!r}{wanted}"
    return None


def _wanted_type(parameter: inspect.Parameter | None, value: Any, cause: str = "") -> str:
    """Return the end of a sentence on a value: that it should be a number, or else the cause."""
    annotation = str(parameter.annotation) if parameter else ""
    is_number = re.search(r"\b(float|int)\b", annotation) and not re.search(
        r"str|Mapping|Dict|dict", annotation
    )
    takes_list = re.search(r"List|Tuple|Iterable|list|tuple", annotation)
    if is_number and isinstance(value, str | dict if takes_list else str | dict | list):
        wanted = "a list" if annotation.startswith("typing.List") else "a number"
        return f", but should be {wanted}."
    return cause and f": {cause}"


def _error_when_built(kind: type, attributes: dict[str, Any]) -> str | None:
    """Build a block alone, with None for the objects that the release would hand to it."""
    own = inspect.signature(kind).parameters
    needed = {n: None for n in _parameters(kind) if n in own and own[n].default is own[n].empty}
    if "seconds_per_time_step" in own:
        needed |= {"seconds_per_time_step": 3600}  # type: ignore[dict-item]
    try:
        kind(**needed | attributes)
    except Exception as error:
        return _cause(error)
    return None


def _building_in(error: Exception, schema: dict[str, Any]) -> Any:
    """Return the building that the release was working on, its name if it has none yet, or None."""
    frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
    for variables in reversed(frames):
        for each in (variables.get("self"), variables.get("building")):
            with suppress(AttributeError, TypeError):
                if hasattr(each, "energy_simulation") and each.name in schema["buildings"]:
                    return each
        if "building_schema" in variables and "building_name" in variables:
            is_past_buildings = "electric_vehicle_schemas" in variables
            return None if is_past_buildings else variables["building_name"]
    return None


def _observations_of(building: Any) -> list[str]:
    names = ["net_electricity_consumption"]
    names += [f"{use}_storage_soc" for use in ("cooling", "heating", "dhw", "electrical")]
    for table in ("energy_simulation", "weather", "pricing", "carbon_intensity"):
        names += [name.lstrip("_") for name in getattr(getattr(building, table, 0), "__dict__", ())]
    return names


def _keys_named_by(error: Exception, schema: dict[str, Any]) -> list[tuple[Key, str]]:
    """Return the keys whose name or value is the longest that the error's text holds."""
    text = re.sub(r"_action\b|\b_\w+?__", "", str(error))
    found = []
    for key, value in _walk(schema):
        is_building = key[0] == "buildings" and len(key) == 2
        words = [] if is_building or (len(key) == 1 and "_" not in key[0]) else [key[-1]]
        if not key[-1].startswith("inactive_"):
            words += [v for v in (value if isinstance(value, list) else [value]) if type(v) is str]
        for word in words:
            is_whole = re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text)
            is_common = word in ("type", "attributes", "active", "include", *schema["buildings"])
            if word and is_whole and not is_common:
                found.append((key, word))
    found = [(key, word) for key, word in found if repr(word) in text] or found
    longest = max((len(word) for _, word in found), default=0)
    return [(key, word) for key, word in found if len(word) == longest]


def _explain_unknown_name(error: Exception, key: Key, word: str, building: Any) -> str | None:
    text = str(error)
    is_unknown = isinstance(error, KeyError) or re.search("Unknown|unexpected keyword", text)
    if is_unknown and key[0] in ("observations", "actions"):
        uses = ("cooling", "heating", "dhw", "electrical")
        actions = [*(f"{use}_storage" for use in uses), "cooling_device", "heating_device"]
        known = _observations_of(building) if key[0] == "observations" else actions
        advice = _advice_on_unknown(word, set(known) - {word})
        return f"{_dotted(key)} is active, but this release has no such {key[0][:-1]}.{advice}"
    if isinstance(error, KeyError) and word != key[-1]:
        advice = _nearest(word, set(_observations_of(building)) - {word})
        return f"{_dotted(key)} names {word!r}, which this release doesn't know.{advice}"
    return None


def _key_that_stops(schema: dict[str, Any]) -> Key:
    """Return the innermost key without which the schema's first steps run, or () if none."""
    if _runs(schema):
        return ()
    keys = [key for key, _ in _walk(schema) if key[0] != "observations"]
    keys = [key for key in keys if key[-1] not in ("active", "type")]  # They switch whole blocks.
    for key in sorted(keys, key=len, reverse=True)[:_MOST_TRIALS]:
        trial = copy.deepcopy(schema)
        del reduce(getitem, key[:-1], trial)[key[-1]]
        if trial.get("buildings") and _runs(trial):
            return key
    return ()


def _runs(schema: dict[str, Any]) -> bool:
    from citylearn.citylearn import CityLearnEnv

    try:
        last = schema["simulation_start_time_step"] + _TRIAL_STEPS
        trial = copy.deepcopy(schema) | {"simulation_end_time_step": last}
        env = CityLearnEnv(trial, **({"offline": True} if _is_latest_release() else {}))
        env.reset()
        env.step([[0.0] * len(each.active_actions) for each in env.buildings])
    except Exception:
        return False
    return True
