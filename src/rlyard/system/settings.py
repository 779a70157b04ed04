"""Typed settings. An error names the key, and suggests the closest valid key or the range."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from rlyard.system.errors import UserError, suggestion

_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
# A list of strings. A single string is accepted as a list of one.
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_bool_as_number(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation not in (
            bool,
            bool | None,
        ):
            raise ValueError("must not be true or false")
        return value

    @classmethod
    def parse(cls, values: Any, source: str, block: str = "") -> Self:
        """Validate `values`, read from the dotted key `block` of `source` (by default, all of it).

        The error has one line for each problem.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = [f"{source}: {_explain(cls, fault, block)}" for fault in error.errors()]
            raise UserError("\n".join(lines)) from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `base` recursively, and return the result as a new dict."""
    result = dict(base)
    for key, value in changes.items():
        both_blocks = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_blocks else value
    return result


def _nested_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_nested_model, typing.get_args(annotation))), None)


def _locate(
    model: type[BaseModel], location: tuple[int | str, ...]
) -> tuple[type[BaseModel], FieldInfo | None]:
    """Return the model that holds the last key of `location`, and that key's field if any."""
    for key in location[:-1]:
        if key in model.model_fields:
            model = _nested_model(model.model_fields[str(key)].annotation) or model
        elif model.model_config.get("extra") == "allow":
            model = _nested_model(typing.get_type_hints(model)["__pydantic_extra__"]) or model
    return model, model.model_fields.get(str(location[-1])) if location else None


def _explain(root: type[BaseModel], fault: ErrorDetails, block: str) -> str:
    key = ".".join(filter(None, [block, *map(str, fault["loc"])]))
    model, field = _locate(root, fault["loc"])
    if fault["type"] == "extra_forbidden":
        keys = [each.alias or name for name, each in model.model_fields.items()]
        return f"unknown key {key}. {suggestion(str(fault['loc'][-1]), keys)}"
    if fault["type"] == "missing":
        return f"{key} is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if fault["type"] == "model_type":
        message = "should be a block of keys and values"
    if isinstance(fault["input"], dict):
        return f"{key}: {message}." if key else f"{message}."
    bounds = [
        f"{words} {getattr(limit, name)}"
        for limit in (field.metadata if field else [])
        for name, words in _BOUNDS.items()
        if hasattr(limit, name)
    ]
    if bounds and fault["type"].startswith(("greater", "less")):
        message = "should be " + " and ".join(bounds)
    elif bounds:
        message += f" ({' and '.join(bounds)})"
    return f"{key or 'the content'} is {fault['input']!r}, but {message}."
