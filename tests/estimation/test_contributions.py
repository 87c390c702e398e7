import numpy as np
import pytest

from veilway.estimation.contributions import SIZE_BINS, Contributions


def estimated(far_bin, height):
    """Of 150 units with 4 to 31 records each, under noise of 8, and one more bin."""
    noisy = np.zeros(SIZE_BINS)
    noisy[[2, 3, 4, far_bin]] = 40, 80, 30, height
    return Contributions.estimate(noisy, 8.0, 150)


@pytest.mark.parametrize("far_bin", [8, 14, SIZE_BINS - 1])
def test_noise_in_a_far_empty_bin_makes_up_no_heavy_units(far_bin):
    assert 40 * 4 + 80 * 8 + 30 * 16 < estimated(far_bin, 4.5 * 8).total < 40 * 8 + 80 * 16 + 30 * 32 + 1000


def test_heavy_units_that_stand_well_above_the_noise_are_counted():
    assert estimated(10, 7 * 8).total > 7 * 8 * 1024


def test_of_two_faint_peaks_the_smaller_sizes_are_believed():
    noisy = np.zeros(SIZE_BINS)
    noisy[[2, 3, 19, 20]] = 25, 35, 35, 40
    assert Contributions.estimate(noisy, 14.0, 100).total < 100 * 32


def test_sizes_that_spread_over_many_faint_bins_keep_their_records():
    """No bin is three standard deviations high. Units in the middle of each would have about 12,000 records."""
    noisy = np.zeros(SIZE_BINS)
    noisy[:8] = 60, 35, 35, 35, 35, 35, 35, 30
    assert Contributions.estimate(noisy, 25.0, 300).total > 12_000 / 3
