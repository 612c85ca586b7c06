import pytest

from rig.config.operator import OperatorSettings
from rig.daemon.operator.blocks import Blocks, Moment, Roster
from rig.storage import checksummed

MINUTE, WALL_S = 60, 1.8e9


def moment(minutes, boot="first", wall_minutes=None):
    return Moment(boot, minutes * MINUTE, WALL_S + (wall_minutes or minutes) * MINUTE)


def worked(minutes):
    blocks = Blocks(OperatorSettings(), Roster(moment(0)), moment(0))
    blocks.login("one", 0)
    blocks.begin_take(0)
    blocks.work(minutes * MINUTE)
    return blocks


def saved(minutes):
    blocks = worked(minutes)
    blocks.tidy(moment(minutes))
    return checksummed.loads(checksummed.dumps(blocks.roster), Roster)


def test_warnings_then_the_break():
    timers = [worked(at).timer(at * MINUTE) for at in (79, 80, 87, 88, 90)]
    assert [timer.warning_minutes for timer in timers[:4]] == [None, 10, 10, 2]
    assert [timer.due for timer in timers] == [False] * 4 + [True]
    assert worked(93).timer(107.9 * MINUTE).due
    assert worked(93).timer(108 * MINUTE) is None


def test_fifteen_idle_minutes_are_a_break_and_fourteen_are_not():
    for idle, minutes_in in ((14, 74), (15, 0)):
        blocks = worked(60)
        blocks.begin_take((60 + idle) * MINUTE)
        assert blocks.timer((60 + idle) * MINUTE).in_s == minutes_in * MINUTE


def test_each_operator_has_a_timer_and_nobody_continues_the_last():
    blocks, now_s = worked(90), 91 * MINUTE
    blocks.logout()
    assert blocks.timer(now_s).due
    blocks.login("two", now_s)
    assert blocks.timer(now_s).in_s == 0
    blocks.login("ONE", now_s)
    assert blocks.timer(now_s).due


def test_an_override_runs_out():
    blocks = worked(90)
    blocks.override("visitors", 91 * MINUTE)
    assert blocks.timer(100 * MINUTE).override == "visitors"
    assert blocks.timer(101 * MINUTE).due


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
    blocks = Blocks(OperatorSettings(), saved(80), later)
    timer = blocks.timer(later.uptime_s)
    assert (timer and timer.in_s / MINUTE) == minutes_in
    assert blocks.roster.name == "one" and not blocks.is_abandoned(later.uptime_s)


def test_a_login_does_not_last_the_night():
    morning = moment(1, "second", wall_minutes=900)
    assert Blocks(OperatorSettings(), saved(80), morning).is_abandoned(60)


def test_the_timers_of_the_first_release_are_read():
    block = {"began_s": 0.0, "worked_s": 5400.0, "override": "guests", "override_ends_s": 6060.0}
    stored = {"saved": ["first", 5460.0, WALL_S + 5460], "name": "One", "session": "a"}
    stored |= {"seen_s": 5400.0, "timed": "one", "blocks": {"one": block}}
    roster = checksummed.loads(checksummed.dumps(stored), Roster)
    timer = Blocks(OperatorSettings(), roster, moment(92)).timer(92 * MINUTE)
    assert (roster.name, timer.override, timer.to_break_s) == ("One", "guests", 9 * MINUTE)
