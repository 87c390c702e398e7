"""Traffic by place, measured before the trips' ends, as a guide to where those are.

A trip crosses many cells, and under Gaussian noise a vector of length 1 costs the same however many cells share it. So
traffic shows which streets and districts are in use far more sharply than ends can.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from veilway.arrays import Floats
from veilway.estimation.density import Density
from veilway.estimation.fitting import sums_by
from veilway.estimation.priors import denoise, kernel
from veilway.estimation.survey import Measurement, Query, Survey
from veilway.estimation.tiles import Tiles
from veilway.roads.network import Network
from veilway.synthesis.trips.streets import as_tracks, is_fast, usual_pace
from veilway.synthesis.trips.traffic import FINEST_DEPTH, Counted, Grid, Pieces, Steps, Table
from veilway.tables import HOURS_A_WEEK

_CELLS = 3.5  # for each that a plain count could fill, since a trip adds to many
_SPLIT_POWER = 0.6  # busy tiles are split more finely, but less than in proportion
_ROUNDS = (0.04, 0.12, 0.84)  # of the share. The earlier ones only steer the splitting.


@dataclass(frozen=True, eq=False)
class Guide:
    table: Table
    traffic: Measurement
    ends: Density


def measure_guide(
    survey: Survey[Counted], region: Density, roads: Network, *, piece_m: float, off_map: float, share: float
) -> Guide:
    """Rounds of splitting and measuring. Traffic is first expected where the roads are, the fast ones most."""
    edges = as_tracks(roads)
    pieces = Pieces.of(edges, roads.plane, 50.0)
    metres, edge = edges.step_m[pieces.step] * pieces.share, pieces.trip

    def on_roads(tiles: Tiles, weights: Floats) -> Floats:
        return sums_by(tiles.index(pieces.code) + 1, weights, len(tiles) + 1)[1:]

    tiles, traffic, capacity = region.tiles, region.counts[0], metres / usual_pace(roads)[edge] ** 2
    for number, part in enumerate(_ROUNDS, 1):
        cells = survey.cells_for(share * part) * _CELLS
        weight = traffic**_SPLIT_POWER
        bits = np.round(np.log2(np.maximum(weight / weight.sum() * cells, 1))).astype(np.int64)
        tiles, parent = tiles.split(np.clip(bits, 0, np.clip(FINEST_DEPTH - tiles.depth, 0, 6)))
        table, room = Table(tiles, 1, np.zeros(HOURS_A_WEEK, dtype=np.int64)), on_roads(tiles, capacity)
        room += (0.02 + off_map) * (sums_by(parent, room) / np.bincount(parent))[parent] + 1e-9
        steps = survey.in_parts(partial(Steps.parts_of, grid=Grid.of(roads, [table], piece_m, 1.0)))
        measured = steps.ask(f"traffic by place, round {number}", Query(table.shape, table.traffic, share * part))
        base = traffic[parent] * room / sums_by(parent, room)[parent]
        # Smaller cells share a trip's vector among more, so the total grows.
        base *= max(measured.values.sum() / base.sum(), 1)
        traffic = denoise(measured.reshape(-1), base, [tiles.coordinates_m()]).mean + 1e-9

    # Ends are expected to follow the traffic of their tile and of its surroundings, but for that on fast roads.
    area = tiles.sides_m() ** 2
    near = kernel(tiles.coordinates_m(), 8, 32)
    around = (near @ traffic) / (near @ area)
    kerb = (on_roads(tiles, capacity * ~is_fast(roads)[edge]) + 0.1 * room) / room
    ends = area * kerb * (traffic / area + 0.1 * around) ** 0.7 * around**0.5
    return Guide(table, measured, Density(tiles, ends[None]))
