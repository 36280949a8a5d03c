"""Plants whose sensors and actuators are far from a scale of one."""

from machine import Machine


class CurrentLoop(Machine):
    """Tracks the d and q currents of a synchronous motor at 10 kHz, one period late."""

    dt = 1e-4
    sensors = ("i_d", "i_q", "wanted_d", "wanted_q", "rpm", "last_d", "last_q")
    actuators = ("volts_d", "volts_q")
    bounds = (-24.0, 24.0)
    episode_steps = 200

    def start(self, uniform):
        self.currents, self.last = (0.0, 0.0), (0.0, 0.0)
        self.rpm = uniform(-3000, 3000)
        self.wanted = (uniform(-4, 0), uniform(-8, 8))

    def sense(self):
        return *self.currents, *self.wanted, self.rpm, *self.last

    def advance(self, action):
        resistance, inductance, flux = 0.4, 6e-4, 0.008
        (u_d, u_q), self.last = self.last, action
        (d, q), speed = self.currents, self.rpm * 0.4189
        share = self.dt / inductance
        d += share * (u_d - resistance * d + speed * inductance * q)
        q += share * (u_q - resistance * q - speed * (inductance * d + flux))
        self.currents = (d, q)
        error = abs(d - self.wanted[0]) + abs(q - self.wanted[1])
        if self.steps % 50 == 0:
            uniform = self.np_random.uniform
            self.wanted = (uniform(-4, 0), uniform(-8, 8))
        return -error / 10, False


class Oven(Machine):
    """Brings a chamber to a temperature in kelvin, through a heavy element."""

    dt = 2.0
    sensors = ("chamber", "element", "wanted")
    actuators = ("watts",)
    bounds = (0.0, 1500.0)
    episode_steps = 300

    def start(self, uniform):
        self.chamber = self.element = uniform(290, 330)
        self.wanted, self.leak = uniform(350, 450), uniform(3.5, 4.5)

    def sense(self):
        return self.chamber, self.element, self.wanted

    def advance(self, action):
        flow = 8 * (self.element - self.chamber)
        self.element += self.dt * (action[0] - flow) / 200
        self.chamber += self.dt * (flow - self.leak * (self.chamber - 293)) / 500
        return -abs(self.chamber - self.wanted), False
