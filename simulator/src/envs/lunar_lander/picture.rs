//! Draws the lander and its terrain.

use super::craft::{PIXEL, Throttle};
use super::{HEIGHT, LunarLander, TERRAIN_POINTS, WIDTH};
use crate::physics::Vec2;
use crate::scene::{BLUE, Colour, GREY, Legend, ORANGE, PAPER, Point, Scene};

const SKY: Colour = [16, 20, 34];

const LEGEND: Legend = Legend {
    goal: "Land gently between the flags, on as little fuel as possible.",
    key: &[(BLUE, "the lander"), (ORANGE, "an engine that is firing"), (GREY, "the ground")],
    if_terminated: "The lander crashed, or flew out of view.",
    if_truncated: "The time ran out before the lander came to rest.",
};

pub(super) fn draw(lander: &LunarLander) -> Scene {
    let point = |point: Vec2| [point.x, point.y].map(f64::from);
    let mut scene = Scene::new([[0.0; 2], [WIDTH, HEIGHT]], SKY).explained(LEGEND);
    if lander.craft.is_asleep() {
        scene.legend.if_terminated = "The lander came to rest on its legs.";
    }
    scene.polygon(GREY, lander.terrain.map(point).into_iter().chain([[WIDTH, 0.0], [0.0; 2]]));
    for pad_end in [TERRAIN_POINTS / 2 - 1, TERRAIN_POINTS / 2 + 1] {
        scene.flag(PAPER, point(lander.terrain[pad_end]), 1.3);
    }

    let hull = lander.craft.hull();
    let Throttle { main, side } = lander.throttle;
    let [x, y] = point(hull.origin());
    let (sin, cos) = libm::sincos(hull.pose.angle.into());
    let on_hull =
        |[right, up]: Point| [x + PIXEL * (cos * right - sin * up), y + PIXEL * (sin * right + cos * up)];
    scene.polygon(ORANGE, [[-6.0, -10.0], [6.0, -10.0], [0.0, -10.0 - 30.0 * main]].map(on_hull));
    let nozzle = -14.0 * side.signum();
    scene.polygon(ORANGE, [[nozzle, 9.0], [nozzle, 16.0], [nozzle - 18.0 * side, 12.5]].map(on_hull));
    for (body, colour) in lander.craft.bodies().iter().rev().zip([PAPER, PAPER, BLUE]) {
        scene.polygon(colour, body.outline().map(point));
    }
    scene
}
