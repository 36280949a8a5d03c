"""Two pendulums that start hanging, and are to be swung up and held."""

from math import cos, pi, sin

from machine import Machine

GRAVITY = 9.81


class Furuta(Machine):
    """A desktop rotary pendulum, whose motor takes volts."""

    dt = 0.02
    sensors = ("arm", "arm_rate", "sin_angle", "cos_angle", "angle_rate")
    actuators = ("volts",)
    bounds = (-6.0, 6.0)
    episode_steps = 400

    def start(self, uniform):
        self.state = (uniform(-0.3, 0.3), 0.0, pi + uniform(-0.3, 0.3), 0.0)

    def sense(self):
        arm, arm_rate, angle, rate = self.state
        return arm, arm_rate, sin(angle), cos(angle), rate

    def advance(self, action):
        mass, radius, half = 0.024, 0.085, 0.0645
        arm_inertia = 2.3e-4 + mass * radius**2
        inertia, coupling = 4 / 3 * mass * half**2, mass * radius * half
        arm, arm_rate, angle, rate = self.state
        step = self.dt / 4
        for _ in range(4):
            s, c = sin(angle), cos(angle)
            torque = 0.042 * (action[0] - 0.042 * arm_rate) / 8.4 - 2.7e-4 * arm_rate
            on_arm = torque + s * rate * (coupling * rate - 2 * inertia * c * arm_rate)
            on_rod = s * (inertia * c * arm_rate**2 + mass * GRAVITY * half)
            on_rod -= 5e-5 * rate
            whole, shared = arm_inertia + inertia * s * s, coupling * c
            determinant = whole * inertia - shared * shared
            arm_rate += step * (inertia * on_arm - shared * on_rod) / determinant
            rate += step * (whole * on_rod - shared * on_arm) / determinant
            arm += step * arm_rate
            angle += step * rate
        self.state = (arm, arm_rate, angle, rate)
        upright = (1 + cos(angle)) / 2
        return upright**2 * (1 - 0.05 * arm**2) - 1e-3 * action[0] ** 2, abs(arm) > pi


class CartSwingUp(Machine):
    """A pole on a cart that has two metres of track."""

    dt = 0.02
    sensors = ("position", "speed", "sin_angle", "cos_angle", "angle_rate")
    actuators = ("newtons",)
    bounds = (-10.0, 10.0)

    def start(self, uniform):
        self.state = (uniform(-0.2, 0.2), 0.0, pi + uniform(-0.2, 0.2), 0.0)

    def sense(self):
        position, speed, angle, rate = self.state
        return position, speed, sin(angle), cos(angle), rate

    def advance(self, action):
        total, moment, half = 1.2, 0.06, 0.3
        position, speed, angle, rate = self.state
        s, c = sin(angle), cos(angle)
        drive = (action[0] - 0.2 * speed + moment * rate * rate * s) / total
        turning = (GRAVITY * s - c * drive) / (4 / 3 * half - moment * c * c / total)
        speed += self.dt * (drive - moment * turning * c / total)
        rate += self.dt * turning
        self.state = (position + self.dt * speed, speed, angle + self.dt * rate, rate)
        calm = (1 + 1 / (1 + 0.05 * rate * rate)) / 2
        return (1 + c) / 2 * calm * (1 - 0.3 * position**2), abs(position) > 1
