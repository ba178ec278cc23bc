"""The base of every settings model, and checked references to other parts of a scenario."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from gridtrial.core.errors import suggest


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


@dataclass
class Known:
    """What a scenario defines, by kind: the validation context.

    References are checked field by field, so that one pass finds every problem. A kind that is not
    here is not checked, because its own section is broken and says so.
    """

    names: dict[str, Collection[Any]] = field(default_factory=dict)


def known(info: ValidationInfo, kind: str) -> Collection[Any] | None:
    return info.context.names.get(kind) if isinstance(info.context, Known) else None


def refers_to(kind: str, complain: Callable[[Any, Collection[Any]], str] | None = None) -> AfterValidator:
    """Requires a value to name something of this kind."""

    def check(value: Any, info: ValidationInfo) -> Any:
        choices = known(info, kind)
        if choices is None or value in choices:
            return value
        if complain:
            raise ValueError(complain(value, choices))
        raise ValueError(f"no {kind} is named '{value}': {suggest(value, choices)}")

    return AfterValidator(check)


def _check_name(name: str) -> str:
    # Names become column names and parts of --set paths.
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(f"{name!r} cannot be a name: use up to 64 letters, digits, '_' and '-'")
    return name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Name = Annotated[str, BeforeValidator(_as_text), AfterValidator(_check_name)]
ONE_OR_MORE = BeforeValidator(_as_list, json_schema_input_type=str | list[str])
