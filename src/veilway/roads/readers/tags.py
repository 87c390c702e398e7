"""The one set of rules that says which lines are roads, which way they run and how fast, in OpenStreetMap's tags."""

import polars as pl

TAGS = (
    *("highway", "oneway", "junction", "service", "area"),
    *("motorcar", "motor_vehicle", "vehicle", "access", "maxspeed", "maxspeed:forward", "maxspeed:backward"),
)
ROAD_CLASSES = (
    "motorway",
    "trunk",
    "primary",
    "secondary",
    "tertiary",
    "unclassified",
    "residential",
    "living_street",
    "service",
    "unknown",
)
DRIVABLE = frozenset({*ROAD_CLASSES, "road", *(f"{name}_link" for name in ROAD_CLASSES[:5])})
NOT_FOR_CARS = frozenset(
    {
        *("footway", "path", "pedestrian", "steps", "corridor", "elevator", "escalator", "platform", "via_ferrata"),
        *("cycleway", "bridleway", "raceway", "busway", "bus_guideway", "bus_stop", "sidewalk", "trail", "footpath"),
        *("track", *(f"track_grade{grade}" for grade in range(1, 6)), "rest_area", "services", "escape"),
        *("abandoned", "construction", "planned", "proposed", "razed", "disused", "no"),
        *("rail", "railway", "railroad", "light_rail", "subway", "tram", "monorail", "narrow_gauge", "funicular"),
        *("miniature_railway", "rack", "transit", "aerialway", "cable_car", "chair_lift", "drag_lift", "gondola"),
        *("river", "stream", "canal", "drain", "ditch", "ferry", "pier", "runway", "taxiway"),
    }
)
KMH_PER_UNIT = {"mph": 1.609344, "knots": 1.852}
_NOT_THROUGH_ROADS = ("parking_aisle", "parking", "driveway", "drive-through", "emergency_access", "private")
_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")  # the most specific decides
_CLOSED = ("no", "private", "emergency", "agricultural", "forestry")


def word(tag: str) -> pl.Expr:
    """A tag in lower case, or null where it is blank. Of a list, which OSMnx writes for merged ways, the first."""
    first = pl.col(tag).str.to_lowercase().str.extract(r"(-?\w[\w-]*)")
    return pl.when(~first.is_in(["nan", "none", "null", "na"])).then(first)


def apply_rules(tags: pl.DataFrame) -> pl.DataFrame:
    """For each row of `TAGS`: `forward` and `backward`, both false for what is no road, the class and the limits."""
    distinct = tags.unique()  # few, however large the map
    highway, oneway = word("highway").fill_null("unknown"), word("oneway")
    is_road = (
        ~highway.is_in(NOT_FOR_CARS)
        & ~pl.coalesce(*map(word, _ACCESS_KEYS), pl.lit("yes")).is_in(_CLOSED)
        & ~word("service").fill_null("").is_in(_NOT_THROUGH_ROADS)
        & word("area").ne_missing("yes")
    )
    implied = (highway == "motorway") | word("junction").fill_null("").is_in(["roundabout", "circular"])
    codes = {name: code for code, name in enumerate(ROAD_CLASSES)}
    # A slip road counts as the class that it links to.
    road_class = highway.str.strip_suffix("_link").replace_strict(codes, default=codes["unknown"], return_dtype=pl.Int8)
    rules = distinct.with_columns(
        forward=is_road & ~oneway.is_in(["-1", "reverse", "tf"]).fill_null(False),
        backward=is_road & ~oneway.is_in(["yes", "true", "t", "1", "y", "ft"]).fill_null(implied),
        road_class=road_class,
        forward_limit_kmh=speed_limit_kmh(pl.coalesce("maxspeed:forward", "maxspeed")),
        backward_limit_kmh=speed_limit_kmh(pl.coalesce("maxspeed:backward", "maxspeed")),
    )
    return tags.join(rules, on=TAGS, how="left", nulls_equal=True, maintain_order="left").drop(TAGS)


def speed_limit_kmh(maxspeed: pl.Expr) -> pl.Expr:
    """Limits such as `50`, `30 mph` or `50;70` (the first counts). Null for `none`, `signals`, 0 and the like."""
    text = maxspeed.str.normalize("NFKC").str.to_lowercase().str.replace(",", ".")
    parts = text.str.extract_groups(r"(-?[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?)\s*(mph|knots)?")
    factor = parts.struct[1].replace_strict(KMH_PER_UNIT, default=1.0, return_dtype=pl.Float64)
    limit = parts.struct[0].cast(pl.Float64) * factor
    return pl.when(limit > 0).then(limit)
