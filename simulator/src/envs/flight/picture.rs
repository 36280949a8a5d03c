//! Draws a quadrotor and its setpoint from above and to one side, each over its shadow.

use std::f64::consts::TAU;

use super::vehicle::{POSITION, ROTATION};
use crate::envs::lanes::Own;
use crate::scene::{BLUE, GREY, INK, Legend, ORANGE, PAPER, Point, Scene, towards};

/// The floor only shows where things are. Nothing hits it.
const FLOOR: f64 = -1.0;
/// The vehicle is drawn five times its size, as it would otherwise be a dot.
const ARM: f64 = 0.14;
const ROTOR_RADIUS: f64 = 0.09;
const ROTOR_CORNERS: u32 = 12;

const LEGEND: Legend = Legend {
    goal: "Fly to the setpoint, and hover there.",
    key: &[
        (BLUE, "the front rotors"),
        (INK, "the rear rotors"),
        (ORANGE, "the setpoint"),
        (GREY, "the floor, with a shadow beneath each"),
    ],
    if_terminated: "The quadrotor crashed.",
    if_truncated: "The quadrotor flew until the time limit.",
};

/// Projects a point of the world. The x axis points right and towards the viewer.
fn project([x, y, z]: [f64; 3]) -> Point {
    [0.87 * x + 0.5 * y, -0.17 * x + 0.3 * y + 0.94 * z]
}

pub(super) fn draw(own: &Own, setpoint: [f32; 3]) -> Scene {
    let mut scene = Scene::new([[-2.1, -1.6], [2.1, 1.2]], PAPER).explained(LEGEND);
    for line in [-1.0, -0.5, 0.0, 0.5, 1.0] {
        scene.bar(GREY, [[line, -1.0, FLOOR], [line, 1.0, FLOOR]].map(project), 0.012);
        scene.bar(GREY, [[-1.0, line, FLOOR], [1.0, line, FLOOR]].map(project), 0.012);
    }
    let [setpoint, centre] = [setpoint, own.get(POSITION)].map(|point| point.map(f64::from));
    for [x, y, z] in [setpoint, centre] {
        scene.bar(GREY, [[x, y, FLOOR], [x, y, z]].map(project), 0.012);
        scene.disc(GREY, project([x, y, FLOOR]), 0.04);
    }

    let rotation = own.get(ROTATION).map(f64::from);
    let in_body = |[forward, left]: Point| {
        project(
            [0, 1, 2].map(|axis| centre[axis] + rotation[3 * axis] * forward + rotation[3 * axis + 1] * left),
        )
    };
    for hub in [[-ARM, ARM], [ARM, ARM], [-ARM, -ARM], [ARM, -ARM]] {
        scene.bar(INK, [[0.0; 2], hub].map(in_body), 0.025);
        let corner =
            |index| in_body(towards(hub, TAU * f64::from(index) / f64::from(ROTOR_CORNERS), ROTOR_RADIUS));
        scene.polygon(if hub[0] > 0.0 { BLUE } else { INK }, (0..ROTOR_CORNERS).map(corner));
    }
    scene.disc(ORANGE, project(setpoint), 0.035);
    scene
}
