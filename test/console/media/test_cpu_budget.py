from types import SimpleNamespace

import pytest

from uav_detect.console.media import cpu_budget

FRAME_CPU_S = 0.02


def simulate_encoding(monkeypatch, other_fraction, duration_s):
    """Return the CPU seconds of an always busy thread, and of its process."""
    clock = SimpleNamespace(wall=0.0, thread=0.0)
    fake_time = SimpleNamespace(
        monotonic=lambda: clock.wall,
        thread_time=lambda: clock.thread,
        process_time=lambda: clock.thread + other_fraction * clock.wall,
    )
    monkeypatch.setattr(cpu_budget, "time", fake_time)
    budget = cpu_budget.CpuBudget(0.4, min_thread_fraction=0.1, burst_s=4)
    budget.stop_event = SimpleNamespace(wait=lambda s: setattr(clock, "wall", clock.wall + s))
    while clock.wall < duration_s:
        clock.wall, clock.thread = clock.wall + FRAME_CPU_S, clock.thread + FRAME_CPU_S
        budget.wait_for_credit()
    return clock.thread, fake_time.process_time()


def test_the_burst_is_not_throttled(monkeypatch):
    assert simulate_encoding(monkeypatch, 0.0, 6)[0] == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize("other_fraction", [0.0, 0.1, 0.25])
def test_the_thread_gets_what_the_rest_of_the_process_leaves(monkeypatch, other_fraction):
    assert simulate_encoding(monkeypatch, other_fraction, 60)[1] == pytest.approx(28, abs=0.2)


def test_the_thread_keeps_its_minimum_in_an_overloaded_process(monkeypatch):
    assert simulate_encoding(monkeypatch, 0.9, 1000)[0] == pytest.approx(100, rel=0.05)
