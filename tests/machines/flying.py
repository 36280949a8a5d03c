"""The quadrotor of examples/quadrotor, one copy at a time."""

from collections import deque
from math import exp, hypot

from machine import Machine

GRAVITY = 9.81
MASS = 0.03
ARM = 0.03
ROLL_INERTIA, YAW_INERTIA = 1.6e-5, 2.9e-5
YAW_PER_THRUST = 0.006


class Quadrotor(Machine):
    """A perfect episode earns 500. The mass and the thrust vary by 15%."""

    dt = 0.01
    sensors = tuple(f"state_{index}" for index in range(18))
    actuators = tuple(f"motor_{index}" for index in range(4))

    def __init__(self, motor_lag=0.05):
        super().__init__()
        self.motor_lag = motor_lag

    def start(self, uniform):
        self.position, self.speed = uniform(-0.5, 0.5, (2, 3)).tolist()
        self.attitude = (1.0, *uniform(-0.15, 0.15, 3).tolist())
        self.rate = uniform(-1, 1, 3).tolist()
        self.mass = MASS * uniform(0.85, 1.15)
        self.hover_thrust = MASS * GRAVITY / 4 * uniform(0.85, 1.15)
        self.throttle = [0.0] * 4
        self.turn(0.0, 0.0, 0.0)

    def turn(self, p, q, r):
        """Turns the attitude's quaternion by twice these small angles."""
        w, x, y, z = self.attitude
        w, x, y, z = (
            w - x * p - y * q - z * r,
            x + w * p + y * r - z * q,
            y + w * q + z * p - x * r,
            z + w * r + x * q - y * p,
        )
        size = hypot(w, x, y, z)
        w, x, y, z = self.attitude = w / size, x / size, y / size, z / size
        self.rotation = (
            *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        )

    def sense(self):
        return *self.position, *self.rotation, *self.speed, *self.rate

    def advance(self, action):
        dt, share, unit = self.dt, self.dt / self.motor_lag, self.hover_thrust
        pairs = zip(self.throttle, action)
        a, b, c, d = self.throttle = [now + (goal - now) * share for now, goal in pairs]
        lift = dt * unit * (4 + a + b + c + d) / self.mass
        up, (vx, vy, vz), (x, y, z) = self.rotation[2::3], self.speed, self.position
        vx, vy = vx + lift * up[0], vy + lift * up[1]
        vz += lift * up[2] - dt * GRAVITY
        self.speed, self.position = (
            (vx, vy, vz),
            (x + dt * vx, y + dt * vy, z + dt * vz),
        )
        p, q, r = self.rate
        gyroscopic = (YAW_INERTIA - ROLL_INERTIA) * r
        p, q, r = self.rate = (
            p + dt * (ARM * unit * (c + d - a - b) - gyroscopic * q) / ROLL_INERTIA,
            q + dt * (ARM * unit * (b + c - a - d) + gyroscopic * p) / ROLL_INERTIA,
            r + dt * YAW_PER_THRUST * unit * (b + d - a - c) / YAW_INERTIA,
        )
        self.turn(dt / 2 * p, dt / 2 * q, dt / 2 * r)
        distance = hypot(*self.position)
        has_failed = distance > 2 or self.rotation[8] < 0
        return exp(-distance - 0.05 * hypot(p, q, r)), has_failed


class RandomisedQuadrotor(Quadrotor):
    """Its motors lag by 0.1 to 0.3 s and are up to 3 steps late. It sees 8 past actions."""

    sensors = (*Quadrotor.sensors, *(f"past_{index}" for index in range(32)))

    def __init__(self):
        super().__init__()

    def start(self, uniform):
        super().start(uniform)
        self.motor_lag, self.delay = uniform(0.1, 0.3), int(uniform(0, 4))
        self.past = deque([0.0] * 32, 32)

    def sense(self):
        return *super().sense(), *self.past

    def advance(self, action):
        self.past.extend(action)
        first = 28 - 4 * self.delay
        return super().advance([self.past[first + motor] for motor in range(4)])
