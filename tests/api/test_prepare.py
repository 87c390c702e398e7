import polars as pl
import pytest
from diaries import driving, fixes, sitting, visits
from hypothesis import given, settings
from hypothesis import strategies as st

import veilway
from veilway.errors import InputError
from veilway.example import simulate_rides, stations
from veilway.preparation.pipeline import as_trips, as_weeks

# Few distinct values, so that ties in time, repeats, stops and jumps all occur.
FIX = st.tuples(st.integers(0, 45), st.sampled_from([0, 40, 90, 150, 700, 90_000]))
ROWS = st.lists(st.tuples(FIX, st.sampled_from("ab"), st.sampled_from("xy"), st.sampled_from("01")), min_size=1)


def table(rows):
    where, users, categories, fares = zip(*rows, strict=True)
    return fixes(where, list(users), category=list(categories), fare=list(fares))


@pytest.mark.parametrize(
    "options",
    [{"into": into} for into in ("points", "trips", "weeks")]
    + [{"into": "stays", "open_stays": True}, {"into": "trips", "occupancy": "fare"}],
    ids=str,
)
@settings(max_examples=12)
@given(rows=ROWS, with_trips=st.booleans(), data=st.data())
def test_row_order_never_changes_the_result(options, rows, with_trips, data):
    frames = [table(rows), table(data.draw(st.permutations(rows)))]
    if with_trips:
        frames = [frame.with_columns(trajectory=pl.col("user") + pl.col("category")) for frame in frames]
    one, other = (veilway.prepare(frame, timezone="UTC", **options).data for frame in frames)
    assert one.equals(other)


@pytest.mark.parametrize("prepared", [as_weeks, as_trips])
@settings(max_examples=12)
@given(mine=st.lists(FIX, min_size=1, max_size=80), theirs=st.lists(FIX, min_size=1), dense=st.booleans())
def test_what_happens_to_a_person_depends_on_their_rows_alone(prepared, mine, theirs, dense):
    own = fixes(mine + sitting(46, 150, 0) * dense + [(150, 700)], "m")
    others = [fixes(theirs, "a"), fixes(sitting(0, 200, 30) + driving(200, 210, 500), "z")]
    alone, among = prepared(own).to_frame(), prepared(pl.concat([own, *others])).to_frame()
    assert among.filter(user="m").equals(alone)


def test_the_command_writes_a_private_file_and_says_what_it_dropped(cli, tmp_path):
    fixes([*driving(0, 5, 0), (5, 90_000), *driving(6, 9, 3000)]).write_csv(tmp_path / "in.csv")
    run = cli("prepare", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--into", "trips")
    assert run.status == 0
    assert "Dropped fixes that imply a jump at over 250 km/h: 1." in run.out
    assert "private" in run.out
    assert pl.read_csv(tmp_path / "out.csv").columns == ["user", "trajectory", "time", "lat", "lon"]
    assert (tmp_path / "out.csv").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "options", [["--into", "stays"], ["--into", "trips", "--min-fixes", 9], ["--into", "weeks", "--preset", "paper"]]
)
def test_nothing_left_gives_an_empty_table_and_says_so(cli, tmp_path, options):
    fixes(driving(0, 3, 0)).write_csv(tmp_path / "in.csv")
    run = cli("prepare", tmp_path / "in.csv", "-o", tmp_path / "out.csv", *options)
    assert "empty" in run.out
    assert pl.read_csv(tmp_path / "out.csv").is_empty()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--into", "days"], "--into"),
        (["--into", "stays", "--stay-radius", "0"], "--stay-radius"),
        (["--into", "stays", "--gap-minutes", "nan"], "--gap-minutes"),
        (["--into", "weeks", "--min-weeks", "0"], "--min-weeks"),
        (["--into", "trips", "--preset", "paper"], "--into weeks"),
        (["--occupancy", "fare"], "--into trips"),
    ],
)
def test_a_bad_option_is_refused_before_the_file_is_opened(cli, tmp_path, options, named):
    run = cli("prepare", tmp_path / "absent.csv", "-o", tmp_path / "out.csv", *options)
    assert run.status == 2
    assert named in run.err


def test_weeks_cannot_become_trips():
    with pytest.raises(InputError, match="weeks table"):
        veilway.prepare(visits([("a", 0, 0, 9, 0)]), into="trips")


def test_a_result_keeps_its_local_time_when_it_is_passed_on():
    points = veilway.prepare(fixes([(0, 0)]), timezone="Asia/Tokyo")
    assert as_weeks(points).hour.tolist() == [9]


def test_without_into_a_trip_table_stays_one():
    rides = simulate_rides(riders=5, days=2)
    made = veilway.prepare(rides, places=stations())
    assert made.into == "trip-table" and made.data.height == len(rides)
