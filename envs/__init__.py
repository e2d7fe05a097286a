"""Environments: loading them by name, describing their spaces, and stepping them in pools.

Importing this package registers the compiled `tf/...` environments with Gymnasium. It does not import
TensorFlow until one of them is made.
"""

import gymnasium

COMPILED = {
    "tf/Acrobot-v1": "classic:Acrobot",
    "tf/CartPole-v1": "classic:CartPole",
    "tf/CartPoleNoVelocity-v1": "classic:CartPoleNoVelocity",
    "tf/MountainCar-v0": "classic:MountainCar",
    "tf/Pendulum-v1": "classic:Pendulum",
    "tf/TMaze-v0": "tmaze:TMaze",
}

for _id, _entry_point in COMPILED.items():
    gymnasium.register(_id, f"{__name__}.compiled.{_entry_point}")
