"""Options, each declared once: a keyword's annotation carries its help, and the command line is built from that.

Messages name options as the command line spells them. `command` respells them as keywords for a caller in Python.
"""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from functools import partial, wraps
from pathlib import Path
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import msgspec
from threadpoolctl import threadpool_limits

from veilway.config import as_toml, read_config
from veilway.errors import OptionError, VeilwayError

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned", covariant=True)

_running: ContextVar[ExitStack] = ContextVar("running")


@dataclass(frozen=True, repr=False)
class Option:
    """What a keyword means. A keyword without one exists in Python alone."""

    help: str
    flag: str | None = None  # where it is not the keyword with dashes
    metavar: str | None = None
    default: object = None  # for the help of an option that is None until given
    positional: bool = False
    required: bool = False  # on the command line, where a result that is not written is lost
    repeat: bool = False  # the flag may be given several times, which makes a list
    rare: bool = False  # the help lists it last

    def __repr__(self) -> str:
        return "Option(...)"  # `help()` prints signatures, and the docstring has the text


@dataclass(frozen=True)
class Declared:
    """One keyword of a public function."""

    keyword: str
    kinds: tuple[Any, ...]  # the members of its union, without None
    default: Any
    option: Option | None

    @property
    def flag(self) -> str:
        return (self.option and self.option.flag) or "--" + self.keyword.replace("_", "-")

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(choice for kind in self.kinds if get_origin(kind) is Literal for choice in get_args(kind))

    @property
    def is_path(self) -> bool:
        return os.PathLike[str] in self.kinds

    @property
    def key(self) -> str:
        """Its name in a settings file."""
        return re.split("[ /]", self.flag)[0].removeprefix("--")

    def parsed(self, value: Any, folder: Path) -> Any:
        """A settings file's value as the keyword takes it. Raises a `ValueError` for one of the wrong type."""
        origins = {get_origin(kind) or kind for kind in self.kinds}
        if self.option and self.option.repeat:
            one = replace(self, option=None)
            return CommaLists(one.parsed(item, folder) for item in (value if isinstance(value, list) else [value]))
        if self.is_path:
            return str(folder / Path(msgspec.convert(value, Annotated[str, msgspec.Meta(min_length=1)])).expanduser())
        if self.kinds in [(bool,), (int,), (float,)]:
            return msgspec.convert(value, self.kinds[0], strict=False)
        if isinstance(value, dict) and Mapping in origins:
            return msgspec.convert(value, dict[str, str])
        if isinstance(value, list) and origins & {list, tuple, Sequence, Iterable}:
            return [_text(item) for item in value]
        return _text(value)


CONFIG = Declared("config", (str,), None, Option("A TOML file of these options. Any given here win.", metavar="FILE"))


def declared_options(function: Callable[..., Any]) -> dict[str, Declared]:
    """A function's keywords, with those of a `**options: Unpack[...]` in its place."""
    declared = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            hints, default = get_type_hints(get_args(parameter.annotation)[0], include_extras=True), None
        else:
            hints, default = {name: parameter.annotation}, parameter.default
        for keyword, hint in hints.items():
            kind, option = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, None)
            kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
            declared[keyword] = Declared(keyword, tuple(one for one in kinds if one is not type(None)), default, option)
    return declared


class Command(Protocol[Keywords, Returned]):
    """A public function. With `config`, any of its arguments may come from that file instead."""

    @overload
    def __call__(self, *arguments: Keywords.args, **keywords: Keywords.kwargs) -> Returned: ...
    @overload
    def __call__(self, *arguments: Any, config: "PathLike | None", **keywords: Any) -> Returned: ...


def command(function: Callable[Keywords, Returned]) -> Command[Keywords, Returned]:
    """Make a public function take `config`, check its keywords, list them in its docstring, and name them in errors."""
    declared = declared_options(function)

    @wraps(function)
    def checked(*arguments: Any, config: PathLike | None = None, **keywords: Any) -> Returned:
        try:
            if config is not None:
                filed, by_position = configured(config, declared, name=function.__name__), [*declared][: len(arguments)]
                given = [*zip(by_position, arguments, strict=True), *keywords.items()]
                keywords = filed | {name: value for name, value in given if value is not None or name not in filed}
                arguments = ()
            for keyword, value in keywords.items():
                if keyword not in declared:
                    raise OptionError(f"There is no option {keyword}.{nearest(keyword, declared)}")
                if value is not None and (choices := declared[keyword].choices):
                    check_choice(declared[keyword].flag, value, choices)
                if keyword == "seed" and isinstance(value, int) and value < 0:
                    raise OptionError(f"--seed is {value}. Give a whole number, 0 or more.")
            with ExitStack() as running:
                running.callback(_running.reset, _running.set(running))
                # Work is shared out by batch. BLAS's own threads spin while they wait, which a busy machine makes slow.
                running.enter_context(threadpool_limits(1, "blas"))
                return function(*arguments, **keywords)
        except VeilwayError as error:
            error.respell = partial(_as_keywords, {one.flag: one for one in declared.values()})
            raise

    described = (f"{one.keyword}: {_described(one.option)}" for one in [*declared.values(), CONFIG] if one.option)
    checked.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *described])
    return cast(Command[Keywords, Returned], checked)


def configured(path: "PathLike", declared: Mapping[str, Declared], *, name: str) -> dict[str, Any]:
    """The keywords that a settings file gives to the command `name`. A key is spelled as its flag or its keyword."""
    document = read_config(path)
    for word in name.split("_"):  # the keys may stand under [release] or [detect.train]
        if isinstance(document.get(word), dict):
            document |= document.pop(word)
    by_key: dict[str, Declared] = {}
    for one in declared.values():
        if one.option:
            spellings = [one.keyword, one.key, *[one.option.metavar or ""] * one.option.positional]
            by_key |= {spelling.lower().replace("_", "-"): one for spelling in spellings}
    keywords: dict[str, Any] = {}
    for key, value in document.items():
        if (spelled := key.lower().replace("_", "-").removeprefix("--")) not in by_key:
            hint = nearest(spelled, by_key).replace("-", "_" if "_" in key else "-") or " See the command's help."
            raise OptionError(f"{path}: {name.replace('_', ' ')} has no option {key}.{hint}")
        if (one := by_key[spelled]).keyword in keywords:
            raise OptionError(f"{path} sets {one.key} twice. Keep one.")
        try:
            keywords[one.keyword] = one.parsed(value, Path(path).expanduser().parent)
        except (msgspec.ValidationError, ValueError, RuntimeError) as error:
            raise OptionError(f"{path}: {key} cannot be {value!r}. {error}.") from None
    return keywords


def as_settings(keywords: Mapping[str, Any], declared: Mapping[str, Declared]) -> dict[str, Any]:
    """The reverse of `configured`, with absolute paths. What only Python can hold is left out."""
    settings = {}
    for keyword, value in keywords.items():
        is_path = declared[keyword].is_path and isinstance(value, str | os.PathLike)
        settings[declared[keyword].key] = str(Path(value).expanduser().absolute()) if is_path else as_toml(value)
    return {key: value for key, value in settings.items() if value is not None}


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        raise ValueError("Expected text or a number")
    return str(value)


def hold(resource: AbstractContextManager[object]) -> None:
    """Enter a context, such as a lock, and leave it when the running command ends. Outside one, leave it at once."""
    with ExitStack() as now:
        _running.get(now).enter_context(resource)


def _described(option: Option) -> str:
    return option.help + ("" if option.default is None else f" Default: {option.default}.")


def _as_keywords(by_flag: Mapping[str, Declared], message: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        flag, word = found["flag"], found["word"]
        if flag is None:  # a command in backquotes stays one
            return found[0]
        known = by_flag.get(flag)
        name = known.keyword if known else flag[2:].replace("-", "_")
        rest = found[0].removeprefix(flag)
        if known and known.kinds == (bool,):
            return f"{name}=True{rest}"
        if word and re.fullmatch(r"-?[0-9][0-9.e+-]*", word):
            return f"{name}={word}"
        is_value = word and ((known and word in known.choices) or not word.isalpha() or not word.islower())
        return f'{name}="{word}"' if is_value else name + rest

    return re.sub(r"`[^`]*`|(?<![\w-])(?P<flag>--[a-z][a-z-]*)(?: (?P<word>(?!--)[^\s`(]*[\w\]]))?", keyword, message)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(name, list(known), n=1))


def check_choice(flag: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise OptionError(f"{flag} {value} is not known. Choose one of {', '.join(choices)}.")


def comma_list(given: object) -> list[Any]:
    """The items of `a, b`, of a sequence, or of a flag that was given several times; else the one value."""
    if isinstance(given, str):
        return [item for part in given.split(",") if (item := part.strip())]
    if isinstance(given, CommaLists):
        return [item for part in given for item in comma_list(part)]
    return [] if given is None else list(given) if isinstance(given, Iterable) else [given]


class CommaLists(list[str]):
    """The values of a repeated flag."""


def comma_numbers(given: object, *, flag: str, expected: str, count: int | None = None) -> list[float]:
    """`comma_list` as one or more numbers, or exactly `count`. `expected` completes the refusal: "Give ..."."""
    try:
        numbers = [float(item) for item in comma_list(given)]
    except (TypeError, ValueError):
        numbers = []
    if not numbers or count not in (None, len(numbers)):
        raise OptionError(f"{flag} {','.join(map(str, comma_list(given)))} cannot be read. Give {expected}.")
    return numbers


class ArrowStream(Protocol):
    """A Polars, pandas, GeoPandas or Arrow table, or one of Veilway's results."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class SparkFrame(Protocol):
    def toArrow(self) -> Any: ...


class TrajectoryCollection(Protocol):
    """MovingPandas' trajectories."""

    def to_point_gdf(self) -> Any: ...


class Box(Protocol):
    """An `Area`."""

    def contains(self, lat: Any, lon: Any) -> Any: ...


class OwnTable(Protocol):
    """`Points`, `Weeks` or `TripTable`."""

    def to_frame(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = (
    PathLike | ArrowStream | SparkFrame | TrajectoryCollection | OwnTable
)  # a path may be a folder or glob
Unit: TypeAlias = Literal["person", "trip"]

File = Annotated[Data, Option("The data: a file, a folder or a quoted glob.", metavar="FILE", positional=True)]
Output = Annotated[PathLike | None, Option("Where to write.", metavar="PATH", required=True)]
Roads = Annotated[
    Data | None, Option("A road map: OSM, GraphML, GeoJSON, GeoPackage, Shapefile or CSV with WKT.", metavar="FILE")
]
PlacesFile = Annotated[
    Data | None, Option("Public stations or venues (points), or zones (polygons), with their ids.", metavar="FILE")
]
PublicArea = Annotated[
    str | Sequence[float] | Box | None, Option("The public area; else it is found privately.", metavar="W,S,E,N")
]
PublicDates = Annotated[
    str | tuple[date | str, date | str] | None,
    Option("The public period, as in 2024-04-01,2024-04-30. Rows outside it are left out.", metavar="FIRST,LAST"),
]
PlaceId = Annotated[str | None, Option("The column of --places that holds their ids.", metavar="COLUMN")]
Budget = Annotated[
    PathLike | None, Option("Charge this budget file. Without --epsilon, take one of its equal parts.", metavar="FILE")
]
Json = Annotated[PathLike | None, Option("Also write the result as JSON.", metavar="FILE")]
Seed = Annotated[int | None, Option("Makes sampling and training repeatable. It never reaches privacy noise or ids.")]
Force = Annotated[bool, Option("Replace outputs that already exist.")]
Spark = Annotated[str | None, Option("Run on Spark: local[4], yarn, spark://HOST:7077.", metavar="MASTER")]
Device = Annotated[str, Option("Where a network runs: cpu or cuda.")]

DEFAULT_EPSILON = 2.0
DEFAULT_DELTA = 1e-8
MAX_UNUSABLE = 0.05


class ReadOptions(TypedDict, total=False):
    """How to read an input, where the input does not settle it."""

    columns: Annotated[str | Mapping[str, str] | None, Option("Which column is which: time=Local_Time,user=Driver.")]
    timezone: Annotated[str | None, Option("The zone of local time, such as Europe/Lisbon.", metavar="ZONE")]
    crs: Annotated[str | None, Option("The coordinates' system where it is not WGS84: EPSG:3763.")]
    swap_axes: Annotated[bool | None, Option("Latitude stands where longitude should, as in POINT(lat lon).")]
    time_format: Annotated[
        str | None,
        Option("How times are written: day-first, month-first, year-first, utc, s, ms, us, ns, excel, a pattern."),
    ]
    encoding: Annotated[str | None, Option("The text's encoding, where it is not UTF-8 or Windows-1252: cp1250, gbk.")]
    sheet: Annotated[str | None, Option("The sheet of a workbook, the layer of a GIS file, or the list in JSON.")]
    max_unusable: Annotated[
        float | None, Option("Stop if more rows than this cannot be used.", metavar="SHARE", default=MAX_UNUSABLE)
    ]


def reading_among(options: Mapping[str, Any]) -> ReadOptions:
    """Those of a command's options that are for reading."""
    return cast(ReadOptions, {name: options[name] for name in ReadOptions.__optional_keys__ & options.keys()})
