"""A simulated first-person tabletop: the eyes find an object, the head follows, and a hand may then move it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from gazecast.data.recording import Span

WIDTH, HEIGHT = 160, 120
RATE_HZ = 60  # of the simulation and of its eye tracker
_TABLE = np.array([340, 260])
_REACHABLE = np.array([[95, 80], [245, 180]])
_OBJECTS = {"cup": (205, 45, 45), "box": (50, 90, 205), "pear": (80, 175, 60), "sponge": (235, 210, 50)}
_SKIN = (224, 172, 140)


@dataclass
class Simulation:
    """The scene at each tick, in table pixels."""

    gaze: list[np.ndarray] = field(default_factory=list)
    head: list[np.ndarray] = field(default_factory=list)
    hand: list[np.ndarray] = field(default_factory=list)
    objects: list[np.ndarray] = field(default_factory=list)
    handling: list[bool] = field(default_factory=list)
    actions: list[Span] = field(default_factory=list)


class Wearer:
    def __init__(self, habits: np.random.Generator, random: np.random.Generator) -> None:
        self.pace, self.head_gain = habits.uniform(0.85, 1.2), habits.uniform(0.35, 0.6)
        self.tracker_bias = habits.normal(0, 1.5, 2)
        self.random, self.simulation = random, Simulation()
        self.objects = np.empty((0, 2))
        for _ in _OBJECTS:
            self.objects = np.vstack([self.objects, self._free_spot()])
        self.gaze, self.head, self.head_speed = _TABLE / 2, _TABLE / 2, np.zeros(2)
        self.rest = np.array([_TABLE[0] / 2 + habits.choice([-35, 35, 35]), _TABLE[1] - 35])
        self.hand = self.rest

    def act_for(self, seconds: float) -> Simulation:
        while self._now() < seconds:
            if self.random.random() < 0.4:
                self._pass(self.random.uniform(0.2, 0.6), self.random.uniform(*_REACHABLE))
            index, start = int(self.random.integers(len(_OBJECTS))), self._now()
            verb = self._move(index) if self.random.random() < 0.6 else self._inspect(index)
            self.simulation.actions.append(Span(start, self._now(), f"{verb} {list(_OBJECTS)[index]}"))
        return self.simulation

    def _inspect(self, index: int) -> str:
        for _ in range(self.random.integers(3, 6)):
            self._pass(self.random.uniform(0.3, 0.55), self.objects[index] + self.random.normal(0, 3, 2), self.rest)
        return "inspect"

    def _move(self, index: int) -> str:
        place, destination = self.objects[index].copy(), self._free_spot()
        self._pass(self.random.uniform(0.3, 0.5), place)
        self._pass(0.8, place, place)
        self._pass(0.25, destination, held=index)
        self._pass(0.8, destination, destination, held=index)
        self._pass(0.5, destination, self.rest)
        return "move"

    def _pass(self, seconds: float, look_at: np.ndarray, reach_to: np.ndarray | None = None, held: int = -1) -> None:
        ticks, origin, simulation = round(seconds * self.pace * RATE_HZ), self.hand, self.simulation
        aim = _TABLE / 2 + self.head_gain * (look_at - _TABLE / 2)
        for share in np.arange(1, ticks + 1) / ticks:
            self.gaze = self.gaze + 0.5 * (look_at - self.gaze)
            self.head_speed = 0.87 * self.head_speed + 0.006 * (aim - self.head) + self.random.normal(0, 0.02, 2)
            self.head = self.head + self.head_speed
            if reach_to is not None:
                self.hand = origin + (reach_to - origin) * share**3 * (10 - 15 * share + 6 * share**2)  # least jerk
            if held >= 0:
                self.objects[held] = self.hand
            simulation.gaze.append(self.gaze + self.tracker_bias + self.random.normal(0, 1.2, 2))
            simulation.head.append(self.head)
            simulation.hand.append(self.hand)
            simulation.objects.append(self.objects.copy())
            simulation.handling.append(bool(np.hypot(*(self.objects - self.hand).T).min() < 12))

    def _free_spot(self) -> np.ndarray:
        spots = self.random.uniform(_REACHABLE[0], _REACHABLE[1], (12, 2))
        clearance = np.linalg.norm(spots[:, None] - self.objects, axis=-1).min(1, initial=45)
        return np.asarray(spots[clearance.argmax()])

    def _now(self) -> float:
        return len(self.simulation.gaze) / RATE_HZ


def tabletop(random: np.random.Generator) -> np.ndarray:
    """Wood grain, with clutter that nobody looks at on purpose."""
    grain = cv2.resize(random.normal(0, 9, (50, 6)), _TABLE.tolist(), interpolation=cv2.INTER_CUBIC)
    table = (random.uniform(0.75, 1.1) * np.array([150, 118, 88]) + grain[..., None]).clip(0, 255).astype(np.uint8)
    for _ in range(14):
        centre, axes = random.integers(0, _TABLE).tolist(), random.integers(3, 10, 2).tolist()
        cv2.ellipse(table, centre, axes, random.uniform(0, 180), 0, 360, random.uniform(60, 190, 3).tolist(), -1)
    return table


def in_view(place: np.ndarray, head: np.ndarray) -> np.ndarray:
    return np.asarray(place - head + (WIDTH / 2, HEIGHT / 2))


def draw(table: np.ndarray, simulation: Simulation, tick: int) -> tuple[np.ndarray, np.ndarray]:
    """The camera's frame and the hand's mask."""
    head = simulation.head[tick]
    frame, mask = cv2.getRectSubPix(table, (WIDTH, HEIGHT), head.tolist()), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for (name, colour), place in zip(_OBJECTS.items(), simulation.objects[tick], strict=True):
        x, y = in_view(place, head).round().astype(int).tolist()
        if name in ("cup", "pear"):
            cv2.ellipse(frame, (x, y), (8, 8) if name == "cup" else (6, 9), 0, 0, 360, colour, -1, cv2.LINE_AA)
        else:
            half = 7 if name == "box" else 4
            cv2.rectangle(frame, (x - 8, y - half), (x + 8, y + half), colour, -1)
    x, y = in_view(simulation.hand[tick], head).round().astype(int).tolist()
    elbow = (x + round(0.5 * (simulation.hand[0][0] - head[0])), y + 150)
    for image, colour in ((frame, _SKIN), (mask, (255, 255, 255))):
        cv2.line(image, (x, y + 14), elbow, colour, 12, cv2.LINE_AA)
        cv2.circle(image, (x, y + 12), 8, colour, -1, cv2.LINE_AA)
        for side in (-1, 1):
            cv2.line(image, (x + 5 * side, y + 10), (x + 8 * side, y), colour, 3, cv2.LINE_AA)
    return frame, mask
