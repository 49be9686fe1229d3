"""The broker's accuracy in a fleet, on a virtual clock."""

import pytest

from benchmarks.cluster_simulation import simulate


@pytest.mark.parametrize(("hosts", "limit"), [(1, 1000), (3, 1000), (50, 5000)])
def test_an_overloaded_fleet_admits_nearly_all_of_its_limit_and_no_more(hosts, limit):
    seen = simulate(hosts, limit, 3, 10)
    assert seen.admitted + seen.refused == seen.offered
    assert 0.95 * 10 * limit <= seen.admitted <= 10 * limit
    assert seen.fullest_second <= 1.1 * limit
    assert seen.requests < seen.offered / 5


@pytest.mark.parametrize("hosts", [3, 200])
def test_a_fleet_at_half_its_limit_is_never_refused(hosts):
    seen = simulate(hosts, 1000, 0.5, 10)
    assert seen.admitted == seen.offered
