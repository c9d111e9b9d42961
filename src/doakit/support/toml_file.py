"""TOML files that people type, checked by pydantic."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar, cast

import pydantic
from pydantic._internal._model_construction import ModelMetaclass

from doakit.support.atomic import AnyPath
from doakit.support.errors import InputError, about

MAX_TOML_BYTES = 1_000_000


class _RefusingPlainly(ModelMetaclass):
    """Gives a section that is built in Python the same one-line errors as one that is read from a file."""

    def __call__(cls, **table: Any) -> Any:
        return validated(table, cast(Any, cls))


class Section(pydantic.BaseModel, metaclass=_RefusingPlainly):
    """A table whose keys may be typed in any letter case. A key that it does not know is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _lower_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        lowered = {key.lower(): value for key, value in table.items()}
        if len(lowered) < len(table):
            raise ValueError("a key stands twice, in different letter case")
        return lowered


Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def read_toml(path: AnyPath, schema: type[Schema]) -> Schema:
    with about(path):
        if Path(path).stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"is larger than {MAX_TOML_BYTES:,} bytes, the limit for a TOML file")
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError("is not UTF-8 text; save it as UTF-8") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"is not valid TOML: {error}") from error
        return validated(table, schema)


def validated(table: Any, schema: type[Schema]) -> Schema:
    """`table` as a `schema`, or an InputError that names the first few keys at fault."""
    try:
        return schema.model_validate(table)
    except pydantic.ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: {_plain(fault['msg'])}".removeprefix(": ")
            for fault in error.errors()[:3]
        ]
        raise InputError("; ".join(faults)) from error


def _plain(message: str) -> str:
    return message.removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown key")
