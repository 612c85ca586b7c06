"""Prints Pinocchio's poses: with_pinocchio.py URDF LINK, given a JSON list of joints by name."""

import json
import sys

import pinocchio

urdf, link = sys.argv[1:]
model = pinocchio.buildModelFromUrdf(urdf)
work, poses = model.createData(), []
for joints in json.load(sys.stdin):
    positions = pinocchio.neutral(model)
    for name, position in joints.items():
        positions[model.joints[model.getJointId(name)].idx_q] = position
    pinocchio.framesForwardKinematics(model, work, positions)
    poses.append(work.oMf[model.getFrameId(link, pinocchio.BODY)].homogeneous.tolist())
json.dump(poses, sys.stdout)
