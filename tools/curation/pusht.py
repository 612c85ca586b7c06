"""A nearest-neighbour policy in gym-pusht. It shares no code, feature or scale with the scorer."""

import numpy as np
from gym_pusht.envs.pusht import PushTEnv
from scipy.spatial import KDTree

STEPS, COVERAGE = 152, 0.8
_CHUNK, _NEIGHBOURS = 4, 3
_CENTRE = np.array([0.0, 45.0])  # of the block, in its own frame
_ANGLE_PX = 60.0
_CLEAR_PX = 76.5 + 15 + 2  # the block's farthest corner, the pusher's radius, and a margin


def _complex(points):
    return points[..., 0] + 1j * points[..., 1]


def _frames(states):
    """Returns the block's centre and heading, as complex numbers."""
    heading = np.exp(1j * states[..., 4])
    return _complex(states[..., 2:4]) + heading * _complex(_CENTRE), heading


def _observed(states, goal):
    """Returns the pusher and the goal as the block sees them."""
    centre, heading = _frames(states)
    goal_centre, goal_heading = _frames(np.array([0, 0, *goal]))
    parts = [
        (_complex(states[:, :2]) - centre) / heading,
        (goal_centre - centre) / heading,
        goal_heading / heading * _ANGLE_PX,
    ]
    return np.stack(parts, axis=1).view(float)


class Policy:
    def __init__(self, episodes, goal):
        seen, chunks = [], []
        for state, action in episodes:
            ahead = (np.arange(len(state))[:, None] + np.arange(_CHUNK)).clip(max=len(state) - 1)
            centre, heading = _frames(state)
            seen.append(_observed(state, goal))
            chunks.append((_complex(action)[ahead] - centre[:, None]) / heading[:, None])
        self._tree, self._chunks = KDTree(np.concatenate(seen)), np.concatenate(chunks)
        self._goal = goal

    def __call__(self, states):
        """Returns the next few targets of the pusher, for each state."""
        nearest = self._tree.query(_observed(states, self._goal), _NEIGHBOURS)[1]
        centre, heading = _frames(states)
        targets = self._chunks[nearest].mean(axis=1) * heading[:, None] + centre[:, None]
        return np.stack([targets.real, targets.imag], axis=-1).clip(0, 512)


def _step(env, x, y):
    """Does what `env.step` does to the bodies, without its costly reward and contact counts."""
    agent, dt = env.agent, env.dt
    (px, py), (vx, vy) = agent.position, agent.velocity
    centre_x, centre_y = env.block.local_to_world(tuple(_CENTRE))
    touched = False
    for _ in range(10):
        vx += (env.k_p * (x - px) - env.k_v * vx) * dt
        vy += (env.k_p * (y - py) - env.k_v * vy) * dt
        before, px, py = (px, py), px + vx * dt, py + vy * dt
        if not touched and (px - centre_x) ** 2 + (py - centre_y) ** 2 < _CLEAR_PX**2:
            agent.position, touched = before, True
        if touched:
            agent.velocity = vx, vy
            env.space.step(dt)
    agent.position, agent.velocity = (px, py), (vx, vy)


def _is_done(env):
    off_x, off_y = env.block.position - tuple(env.goal_pose[:2])
    turn = (env.block.angle - env.goal_pose[2] + np.pi) % (2 * np.pi) - np.pi
    return off_x**2 + off_y**2 < 30**2 and abs(turn) < 0.4 and env._get_coverage() > COVERAGE


class _Env(PushTEnv):
    def _handle_collision(self, arbiter, space, data):
        """Counts no contacts."""


def success_rate(episodes, goal, seeds):
    """Returns the share of starts from which a policy of these episodes reaches the goal."""
    policy, running = Policy(episodes, goal), []
    for seed in seeds:
        running.append(env := _Env())
        env.reset(seed=int(seed))
        env.goal_pose = np.array(goal)
    for _ in range(STEPS // _CHUNK):
        chunks = policy(np.array([env.get_obs() for env in running])).tolist()
        for env, chunk in zip(running, chunks, strict=True):
            for x, y in chunk:
                _step(env, x, y)
        if not (running := [env for env in running if not _is_done(env)]):
            break
    return 1 - len(running) / len(seeds)
