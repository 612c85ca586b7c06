"""The base of everything that a config file holds, and the wording of its problems."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


def _one_spelling(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    return {"colour": "color", "grey": "gray"}.get(word, word)


ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path that is relative to the config file. Links are kept, as /dev/serial/by-id needs."""

AnyCase = BeforeValidator(_one_spelling)
"""Accepts any case and either spelling, as in `Annotated[Literal[...], AnyCase]`."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """Suggests the valid word that is nearest to `word`, as the end of an error message."""
    choices = sorted(valid)
    close = get_close_matches(word.lower(), choices, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(model: type[BaseModel], location: Iterable[str]) -> list[str]:
    for part in location:
        for name, field in model.model_fields.items():
            if part == (field.alias or name):
                model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def problems(error: ValidationError, model: type[BaseModel], *prefix: str) -> list[str]:
    """Returns one line per problem, each beginning with its dotted key."""
    lines = []
    for item in error.errors():
        location = [str(part) for part in item["loc"] if part != "[key]"]
        if item["type"] == "extra_forbidden":
            text = f"unknown key; {nearest(location[-1], _keys_at(model, location[:-1]))}"
        elif item["type"] == "missing":
            text = "this key is required"
        elif item["type"] == "value_error":
            text = item["msg"].removeprefix("Value error, ")
        else:
            text = f"{item['msg']}, not {item['input']!r:.60}"
        lines.append(f"{'.'.join([*prefix, *location])}: {text}")
    return lines
