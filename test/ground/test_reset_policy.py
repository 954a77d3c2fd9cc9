import numpy as np

from uav_detect.ground.reset_policy import ResetPolicy


def get_reset_stamps(is_changing, duration=100):
    policy, stamps = ResetPolicy(), (np.arange(8 * duration) / 8).tolist()
    return [stamp for stamp in stamps if policy.schedule_reset(is_changing(stamp), stamp)]


def test_each_isolated_change_resets_at_once():
    assert get_reset_stamps(lambda stamp: stamp in (3, 4, 50)) == [3, 4, 50]


def test_a_lasting_change_resets_with_exponential_backoff():
    intervals = np.diff(get_reset_stamps(lambda stamp: stamp >= 3))
    assert (intervals - 1 / 8).tolist() == [1, 2, 4, 8, 16, 32, 32]


def test_a_last_reset_follows_the_end_of_a_change_and_clears_the_backoff():
    stamps = get_reset_stamps(lambda stamp: 3 <= stamp < 5 or 50 <= stamp < 51)
    assert stamps == [3, 4.125, 6.25, 50, 51.125]
