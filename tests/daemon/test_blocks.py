import pytest

from rig.config.operator import OperatorSettings
from rig.daemon.operator.blocks import Blocks, Moment

MINUTE, WALL_S = 60, 1.8e9


def moment(minutes, boot="first", wall_minutes=None):
    return Moment(boot, minutes * MINUTE, WALL_S + (wall_minutes or minutes) * MINUTE)


def worked(minutes):
    blocks = Blocks(OperatorSettings(), {}, moment(0))
    blocks.login("one", 0)
    blocks.begin_take(0)
    blocks.work(minutes * MINUTE)
    return blocks


def test_warnings_then_the_break():
    stands = [worked(at).standing(at * MINUTE) for at in (79, 80, 87, 88, 90)]
    assert [it.warning_minutes for it in stands[:4]] == [None, 10, 10, 2]
    assert [it.due for it in stands] == [False] * 4 + [True]
    assert worked(93).standing(107.9 * MINUTE).due
    assert worked(93).standing(108 * MINUTE) is None


def test_fifteen_idle_minutes_are_a_break_and_fourteen_are_not():
    for idle, minutes_in in ((14, 74), (15, 0)):
        blocks = worked(60)
        blocks.begin_take((60 + idle) * MINUTE)
        assert blocks.standing((60 + idle) * MINUTE).in_s == minutes_in * MINUTE


def test_each_operator_has_a_timer_and_nobody_continues_the_last():
    blocks, now_s = worked(90), 91 * MINUTE
    blocks.logout()
    assert blocks.standing(now_s).due
    blocks.login("two", now_s)
    assert blocks.standing(now_s).in_s == 0
    blocks.login("ONE", now_s)
    assert blocks.standing(now_s).due


def test_an_override_runs_out():
    blocks = worked(90)
    blocks.override("visitors", 91 * MINUTE)
    assert blocks.standing(100 * MINUTE).override == "visitors"
    assert blocks.standing(101 * MINUTE).due


@pytest.mark.parametrize(
    ("later", "minutes_in"),
    [
        (moment(82), 82),
        (moment(82, wall_minutes=5000), 82),
        (moment(82, wall_minutes=-5000), 82),
        (moment(1, "second", wall_minutes=83), 83),
        (moment(1, "second", wall_minutes=-5000), 81),
        (moment(1, "second", wall_minutes=96), None),
    ],
)
def test_restarts_reboots_and_the_wall_clock(later, minutes_in):
    blocks = Blocks(OperatorSettings(), worked(80).dump(moment(80)), later)
    standing = blocks.standing(later.uptime_s)
    assert (standing and standing.in_s / MINUTE) == minutes_in
    assert blocks.roster.name == "one" and not blocks.is_abandoned(later.uptime_s)


def test_a_login_does_not_last_the_night():
    morning = moment(1, "second", wall_minutes=900)
    assert Blocks(OperatorSettings(), worked(80).dump(moment(80)), morning).is_abandoned(60)
