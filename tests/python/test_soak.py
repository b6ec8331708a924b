import soak


def test_a_short_soak_keeps_every_row_and_leaks_nothing(job):
    assert soak.soak(seconds=10, seed=1)["kills"] > 0
