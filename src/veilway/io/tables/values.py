"""Cells as ids, names and numbers. A cell that cannot be read becomes null."""

import numpy as np
import polars as pl

# What a spreadsheet shows, and then saves, for a long number: its last digits are gone.
ROUNDED = r"^\d[.,]\d{1,14}E\+\d\d$"
_FORMULA = r"'*[=+\-@\t\r]"
_ANGLE = (
    r"""^(?<before>[NSEW])?\s*(?<minus>-)?(?<degrees>\d+(?:\.\d+)?)\s*"""
    r"""(?:[°º]\s*(?:(?<minutes>[0-5]?\d(?:\.\d+)?)\s*['\u2032\u2019]\s*"""
    r"""(?:(?<seconds>[0-5]?\d(?:\.\d+)?)\s*(?:["\u2033\u201d]|''))?)?)?\s*(?<after>[NSEW])?$"""
)


def text(cells: pl.Series) -> pl.Series:
    """Cells of any type as stripped text, null where blank. A whole float, such as pandas makes of 7, is "7"."""
    if cells.dtype.is_float():
        shown = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif cells.dtype == pl.Binary:
        shown = cells.bin.encode("hex")
    elif cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration):
        shown = pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    else:
        shown = cells.cast(pl.String).str.strip_chars()
    return _without(shown, "")


def _without(cells: pl.Series, *blanks: str) -> pl.Series:
    return cells.replace(blanks, None) if any((cells == blank).any() for blank in blanks) else cells


def labels(cells: pl.Series, *, escaped: bool) -> pl.Series:
    """`text` without a database's or a spreadsheet's marks for a blank, and without a protective apostrophe."""
    clean = text(cells)
    if cells.dtype.is_numeric():
        return clean
    clean = _without(clean, "\\N", "#N/A")
    if (clean.str.len_bytes() != clean.str.len_chars()).any():
        clean = clean.str.normalize("NFC")  # macOS writes é as two characters
    return clean.str.replace(f"^'({_FORMULA})", "$1") if escaped and clean.str.starts_with("'").any() else clean


def names(cells: pl.Series, *, escaped: bool) -> pl.Series:
    """Ids or categories, as categoricals. The work on text is done once for each run of equal cells."""
    if cells.dtype == pl.Object or cells.dtype.is_nested():
        cells = text(cells)
    sizes, heads = cells.rle().struct.unnest().select("len", "value")
    distinct = heads.unique()
    table = pl.DataFrame({"cell": distinct, "name": labels(distinct, escaped=escaped).cast(pl.Categorical)})
    named = heads.to_frame("cell").join(table, "cell", "left", maintain_order="left")["name"]
    return named[np.repeat(np.arange(len(heads), dtype=np.uint32), sizes.to_numpy())]


def escape(column: str) -> pl.Expr:
    """Text that a spreadsheet will not run as a formula. `names` takes the apostrophe off again."""
    cell = pl.col(column).cast(pl.String)
    is_risky = cell.str.contains(f"^{_FORMULA}") & ~cell.str.contains(r"^-[0-9]+(\.[0-9]+)?$")
    return pl.when(is_risky).then(pl.lit("'") + cell).otherwise(cell).alias(column)


def numbers(cells: pl.Series) -> pl.Series:
    """Floats, from numbers or from text with a decimal point or a decimal comma."""
    if cells.dtype.is_numeric():
        floats = cells.cast(pl.Float64)
        return floats.fill_nan(None) if floats.is_nan().any() else floats
    shown = cells if cells.dtype == pl.String else text(cells)
    values = shown.cast(pl.Float64, strict=False)
    if values.null_count() > shown.null_count():
        values = _plain(shown).cast(pl.Float64, strict=False)
    return values.fill_nan(None)


def amounts(cells: pl.Series) -> pl.Series:
    """Like `numbers`, and also with a currency's sign or with thousands set apart: $1,210.25 or 1 210,25 €.

    A lone comma or point is the decimal one, so that each cell is read without regard to the others.
    """
    values = numbers(cells)
    if cells.dtype != pl.String or values.null_count() == cells.null_count():
        return values
    bare = pl.first().str.replace_all(r"[\p{Sc}\s']", "")
    ungrouped = (
        pl.when(bare.str.contains(r"^-?\d{1,3}(,\d{3})+(\.\d+|,\d{3})$"))
        .then(bare.str.replace_all(",", ""))
        .when(bare.str.contains(r"^-?\d{1,3}(\.\d{3})+(,\d+|\.\d{3})$"))
        .then(bare.str.replace_all(".", "", literal=True))
    )
    return numbers(cells.to_frame().select(ungrouped.otherwise(bare)).to_series()).alias(cells.name)


def degrees(cells: pl.Series, *, hemispheres: str) -> pl.Series:
    """Like `numbers`, and also 41.15 N or 41°08'58"N. `hemispheres` is the positive letter, then the negative."""
    values = numbers(cells)
    if cells.dtype != pl.String or values.null_count() == cells.null_count():
        return values
    rows = values.is_null().arg_true()
    parts = _plain(cells.gather(rows)).str.to_uppercase().str.extract_groups(_ANGLE).struct.unnest()
    whole, minutes, seconds = (
        pl.col(part).cast(pl.Float64, strict=False) for part in ("degrees", "minutes", "seconds")
    )
    letter = pl.coalesce("before", "after", pl.lit(hemispheres[0]))
    is_negative = (letter == hemispheres[1]) | pl.col("minus").is_not_null()
    angle = (whole + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600) * pl.when(is_negative).then(-1).otherwise(
        1
    )
    return values.clone().scatter(rows, parts.select(pl.when(letter.is_in(list(hemispheres))).then(angle)).to_series())


def whole_numbers(cells: pl.Series, *, low: int, high: int) -> pl.Series:
    values = numbers(cells)
    return values.set(~((values == values.floor()) & values.is_between(low, high)).fill_null(False), None).cast(
        pl.Int64
    )


def share(marks: pl.Series) -> float:
    """The share of true among the marks that are not null."""
    return float(marks.sum()) / max(marks.count(), 1)


def _plain(shown: pl.Series) -> pl.Series:
    return shown.str.strip_chars().str.strip_prefix("'").str.replace_many({",": ".", "\u2212": "-"})
