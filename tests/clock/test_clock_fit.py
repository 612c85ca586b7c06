import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig.clock.fit import ClockFit
from tests.support.clock_links import errors_ms, link, mapped

WRAP_NS = 2**32 * 1000
SECOND = 10**9
YEAR = 365 * 86400 * SECOND


@pytest.mark.parametrize(("rate_hz", "seeds"), [(30, 200), (60, 30), (125, 15), (500, 5)])
def test_accuracy_under_drift_jitter_and_stalls(rate_hz, seeds):
    errors = errors_ms(rate_hz, seeds, 35)
    assert np.percentile(errors[:, 2 * rate_hz :], 99, axis=0).max() < 2
    assert np.percentile(errors[:, 30 * rate_hz :], 99, axis=0).max() < 0.5


def test_the_wrap_changes_nothing():
    _, device, arrival = link(1, 30, 20)
    wrapped = (device + WRAP_NS - 10 * SECOND) % WRAP_NS
    assert np.diff(wrapped).min() < 0
    np.testing.assert_array_equal(mapped(wrapped, arrival, WRAP_NS), mapped(device, arrival))


def test_wraps_hidden_in_a_silence_are_counted():
    _, device, arrival = link(2, 30, 120)
    heard = (device < 40 * SECOND) | (device > 115 * SECOND)
    device, arrival, wrap_ns = device[heard], arrival[heard], 32_768_000_000
    assert (mapped(device % wrap_ns, arrival, wrap_ns) == mapped(device, arrival)).all()


@pytest.mark.parametrize(
    ("jump_ns", "wrap_ns"),
    [
        (-10 * SECOND, None),
        (-10 * SECOND, WRAP_NS),
        (30 * YEAR, None),
        (-30 * YEAR, None),
        (SECOND // 20, None),
    ],
)
def test_recovery_from_a_reset_or_a_jump(jump_ns, wrap_ns):
    soon, late = [], []
    for seed in range(20):
        true, device, arrival = link(seed, 30, 42)
        device[300:] += jump_ns
        result = mapped(device, arrival, wrap_ns)
        assert np.diff(result).min() > 0
        assert abs(result - true).max() < SECOND
        soon += list(abs(result - true)[360:450] / 1e6)
        late += list(abs(result - true)[1200:] / 1e6)
    assert np.percentile(soon, 99) < 2
    assert np.percentile(late, 99) < 0.5


def test_a_clock_that_stood_still_is_picked_up_again():
    true, device, arrival = link(3, 30, 20)
    device[300:] = np.maximum(device[300:] - SECOND, device[299])
    assert abs(mapped(device, arrival) - true)[480:].max() < 2e6


@pytest.mark.parametrize("drain_ns", [0, 15_000_000])
def test_the_backlog_after_a_long_stall_keeps_its_true_times(drain_ns):
    true, device, arrival = link(4, 30, 70)
    arrival[1199] += SECOND // 5
    arrival[1200:] = np.maximum(arrival[1200:], arrival[1500] + drain_ns * np.arange(901))
    assert abs(mapped(device, arrival) - true)[1200:].max() < 0.5e6


@pytest.mark.parametrize("ppm", [1000, 10_000])
def test_a_clock_without_a_crystal(ppm):
    for seed in range(6):
        true, device, arrival = link(seed, 100, 35, ppm)
        assert abs(mapped(device, arrival) - true)[3000:].max() < 0.5e6


def test_a_crystal_that_warms_up_is_followed_in_bounded_memory():
    true, device, arrival = link(5, 30, 900)
    device += (20e-6 / 900e9 * true.astype(float) ** 2 / 2).astype(np.int64)
    fit, errors = ClockFit(), []
    for truth, stamp, arrived in zip(true.tolist(), device.tolist(), arrival.tolist(), strict=True):
        errors.append(abs(fit.map(stamp, arrived) - truth))
    assert max(errors[900:]) < 0.5e6
    assert len(pickle.dumps(fit)) < 20_000


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(-SECOND, SECOND) | st.integers(-YEAR, YEAR), st.integers(1, SECOND))
    ),
    st.sampled_from([None, WRAP_NS]),
)
def test_never_backwards_and_never_after_arrival(steps, wrap_ns):
    fit, device, arrival, before = ClockFit(wrap_ns), 0, 0, -YEAR
    for device_step, arrival_step in steps:
        device, arrival = device + device_step, arrival + arrival_step
        now = fit.map(device, arrival)
        assert before < now <= arrival
        before = now
