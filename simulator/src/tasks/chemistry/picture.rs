//! The objects on a circle, each within a ring of its goal's colour.

use std::f64::consts::TAU;

use super::world::MAX_COUNT;
use super::{Colours, Edges};
use crate::scene::{BLUE, Colour, GREY, INK, Legend, ORANGE, PAPER, Scene, towards};

const PALETTE: [Colour; MAX_COUNT] = [
    BLUE,
    ORANGE,
    [0, 158, 115],
    [204, 121, 167],
    INK,
    [240, 228, 66],
    [86, 180, 233],
    [190, 40, 40],
    [120, 70, 160],
    [140, 90, 50],
    [160, 210, 120],
    GREY,
];

const LEGEND: Legend = Legend {
    goal: "Give every object the colour of its ring. Each step paints one object, and that can change the objects that it affects.",
    key: &[
        (BLUE, "a disc, in any colour, is an object as it is now"),
        (ORANGE, "the ring around it, in any colour, is its goal"),
        (GREY, "a line joins a cause to its effect"),
    ],
    if_terminated: "Every object has its goal's colour.",
    if_truncated: "The steps ran out before every object had its goal's colour.",
};

pub(super) fn draw([state, goal]: [Colours; 2], edges: &Edges) -> Scene {
    let mut scene = Scene::new([[-1.4, -1.4], [1.4, 1.4]], PAPER).slow().explained(LEGEND);
    let objects = edges.objects();
    let matching = (0..objects).filter(|&object| state[object] == goal[object]).count();
    scene.caption = format!("Objects in their goal's colour: {matching} of {objects}.");
    let place = |object: usize| towards([0.0, 0.0], TAU * (0.25 - object as f64 / objects as f64), 1.0);
    edges.pairs().into_iter().for_each(|pair| scene.bar(GREY, pair.map(place), 0.03));
    let radius = (2.4 / objects as f64).min(0.32);
    for object in 0..objects {
        let [inner, outer] = [state, goal].map(|colours| PALETTE[usize::from(colours[object])]);
        for (colour, share) in [(outer, 1.0), (PAPER, 0.8), (inner, 0.7)] {
            scene.disc(colour, place(object), share * radius);
        }
    }
    scene
}
