"""A public function as a Typer command: its keywords become flags, and its result is printed."""

import json
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from veilway.cli.terminal import working
from veilway.errors import OptionError
from veilway.options import CONFIG, CommaLists, Declared, Option, ReadOptions, configured, declared_options

AUDIT_FAILED = 3
_PRINT_JSON = Declared("json", (bool,), False, Option("Print JSON."))


def shell(function: Callable[..., Any], *, prints_json: bool) -> Callable[..., None]:
    """With `prints_json`, the flag `--json` prints the result's document in place of its summary."""
    options = {name: one for name, one in declared_options(function).items() if one.option}
    options |= {"json": _PRINT_JSON} if prints_json else {}
    switches = {f"no_{name}": one for name, one in options.items() if one.kinds == (bool,) and "/" not in one.flag}

    def run(config: str | None = None, **values: Any) -> None:
        # Every flag defaults to None, so that only those that were typed override the file.
        values |= {one.keyword: False for name, one in switches.items() if values.pop(name)}
        given = {} if config is None else configured(config, options, name=function.__name__)
        typed = {name: value for name, value in values.items() if value not in (None, [])}
        given |= {name: CommaLists(value) if isinstance(value, list) else value for name, value in typed.items()}
        for one in options.values():
            if _is_required(one) and one.keyword not in given:
                raise OptionError(f"Missing {_spelled(one)}. Give it on the command line, or in a --config file.")
        as_json = prints_json and given.pop("json", False)
        with working():
            result = function(**given)
            text = json.dumps(result.to_json(), indent=2) if as_json else result.summary()
        with suppress(BrokenPipeError):
            print(text)
        if result.failed:
            raise typer.Exit(AUDIT_FAILED)

    parameters = [_parameter(one) for one in sorted([*options.values(), CONFIG], key=_help_order)]
    for name, one in switches.items():
        off = Annotated[bool, typer.Option(f"--no-{one.flag[2:]}", hidden=True)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False, annotation=off))
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _help_order(declared: Declared) -> tuple[bool, bool]:
    """A command's own options, then those for reading, then the rare ones."""
    assert declared.option is not None
    return declared.option.rare, declared.keyword in ReadOptions.__optional_keys__


def _is_required(declared: Declared) -> bool:
    assert declared.option is not None
    return declared.default is Parameter.empty or (declared.option.required and declared.default is None)


def _spelled(declared: Declared) -> str:
    assert declared.option is not None
    return str(declared.option.metavar) if declared.option.positional else declared.flag


def _parameter(declared: Declared) -> Parameter:
    option = declared.option
    assert option is not None
    kind: Any = declared.kinds[0] if declared.kinds in [(bool,), (int,), (float,)] else str
    default = option.default if declared.default in (None, (), Parameter.empty) or kind is bool else declared.default
    note = "  [required]" if _is_required(declared) else "" if default is None else f"  [default: {default}]"
    shown: dict[str, Any] = {
        "help": option.help + note,
        "metavar": option.metavar or "|".join(declared.choices) or None,
        "show_default": False,
    }
    flags = [*declared.flag.split(), *["-o"] * (declared.keyword == "output")]
    marker = typer.Argument(**shown) if option.positional else typer.Option(*flags, **shown)
    annotation = Annotated[(list[kind] if option.repeat else kind) | None, marker]  # type: ignore[valid-type]
    return Parameter(declared.keyword, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
