//! Draws the grid, with the target ringed, and beside it the messages so far. A cell is one unit wide.

use super::conversation::Conversation;
use super::{Door, Item, Kind, Thing};
use crate::scene::{Colour, GREY, INK, Legend, ORANGE, PAPER, Point, Scene};

const COLOURS: [Colour; 6] =
    [[214, 69, 56], [56, 150, 96], [52, 120, 190], [130, 80, 170], [225, 185, 40], [125, 130, 138]];
const COLOUR_NAMES: [&str; 6] = ["red", "green", "blue", "purple", "yellow", "grey"];
const FLOOR: Colour = [232, 226, 212];
/// The panel of messages has this many symbols to a line, and this many lines.
const PANEL: [usize; 2] = [8, 8];
/// The ends of a digit's seven strokes, in halves of its width and its height.
const STROKES: [[Point; 2]; 7] = [
    [[-1.0, 1.0], [1.0, 1.0]],
    [[1.0, 1.0], [1.0, 0.0]],
    [[1.0, 0.0], [1.0, -1.0]],
    [[-1.0, -1.0], [1.0, -1.0]],
    [[-1.0, 0.0], [-1.0, -1.0]],
    [[-1.0, 1.0], [-1.0, 0.0]],
    [[-1.0, 0.0], [1.0, 0.0]],
];
/// Each digit has a bit for each of its strokes, from the lowest bit.
const DIGITS: [u8; 10] = [0x3f, 0x06, 0x5b, 0x4f, 0x66, 0x6d, 0x7d, 0x07, 0x7f, 0x6f];
const SYMBOL_WIDTH: f64 = 0.7;

const LEGEND: Legend = Legend {
    goal: "A sender sees the whole grid, and guides a nearly blind receiver to an object. They have invented their own language of digits.",
    key: &[
        (INK, "the triangle is the receiver, and the ring marks its target"),
        (COLOURS[2], "balls, boxes and keys lie about, and a door fills a cell of a wall"),
        (ORANGE, "the digits are the sender's latest message"),
        (GREY, "walls, and earlier messages"),
    ],
    if_terminated: "The receiver reached its target.",
    if_truncated: "The steps ran out before the receiver reached its target.",
};

impl Conversation {
    pub(super) fn scene(&self) -> Scene {
        let world = &self.world;
        let side = self.world.size as f64;
        let mut scene = Scene::new([[0.0, -side], [side + SYMBOL_WIDTH * (PANEL[0] + 1) as f64, 0.0]], PAPER)
            .slow()
            .explained(LEGEND);
        let article = if self.is_ambiguous { "a" } else { "the" };
        let colour = COLOUR_NAMES[usize::from(world.target.colour)];
        let kind = format!("{:?}", world.target.kind).to_lowercase();
        scene.caption = format!("The mission: go to {article} {colour} {kind}.");
        let centre = |cell: usize| [(cell % world.size) as f64 + 0.5, -((cell / world.size) as f64) - 0.5];
        for (cell, &thing) in world.cells.iter().enumerate() {
            let at = centre(cell);
            scene.square(if thing == Thing::Wall { GREY } else { FLOOR }, at, 0.96);
            match thing {
                Thing::Empty | Thing::Wall => {}
                Thing::Door(state, colour) => {
                    scene.square(COLOURS[usize::from(colour)], at, 0.96);
                    scene.square(FLOOR, at, if state == Door::Open { 0.8 } else { 0.0 });
                    scene.disc(INK, at, if state == Door::Locked { 0.12 } else { 0.0 });
                }
                Thing::Item(lying) => {
                    for (colour, radius) in
                        [(INK, 0.48), (FLOOR, 0.42)].into_iter().filter(|_| lying == world.target)
                    {
                        scene.disc(colour, at, radius);
                    }
                    item(&mut scene, lying, at, 1.0);
                }
            }
        }
        let [x, y] = centre(world.position);
        let ahead = centre(world.ahead());
        let east = ahead[0] - x;
        let north = ahead[1] - y;
        let corner = |[on, aside]: Point| [x + on * east - aside * north, y + on * north + aside * east];
        scene.polygon(INK, [[0.45, 0.0], [-0.4, 0.4], [-0.4, -0.4]].map(corner));
        world.carried.into_iter().for_each(|load| item(&mut scene, load, corner([-0.1, 0.0]), 0.6));

        // The latest lines, of which the message in force is bright.
        let lines = self.transcript.chunks(self.message.len()).rev().enumerate();
        let lines =
            lines.flat_map(|(age, message)| message.chunks(PANEL[0]).rev().map(move |line| (age, line)));
        let lines: Vec<_> = lines.take(PANEL[1]).collect();
        for (row, (age, line)) in (0..).zip(lines.into_iter().rev()) {
            for (column, &symbol) in (1..).zip(line) {
                let at = [side + SYMBOL_WIDTH * f64::from(column), -0.5 - f64::from(row)];
                number(&mut scene, if age == 0 { ORANGE } else { GREY }, symbol, at);
            }
        }
        scene
    }
}

fn item(scene: &mut Scene, Item { kind, colour }: Item, at @ [x, y]: Point, size: f64) {
    let colour = COLOURS[usize::from(colour)];
    match kind {
        Kind::Ball => scene.disc(colour, at, 0.3 * size),
        Kind::Box => scene.square(colour, at, 0.52 * size),
        Kind::Key => {
            let point = |[right, up]: Point| [x + right * size, y + up * size];
            scene.disc(colour, point([0.0, 0.18]), 0.16 * size);
            scene.bar(colour, [[0.0, 0.1], [0.0, -0.35]].map(point), 0.1 * size);
            scene.bar(colour, [[0.0, -0.27], [0.18, -0.27]].map(point), 0.1 * size);
        }
    }
}

fn number(scene: &mut Scene, colour: Colour, value: u8, [x, y]: Point) {
    let digits = value.to_string();
    let pitch = 0.8 * SYMBOL_WIDTH / digits.len() as f64;
    for (place, digit) in (0..).zip(digits.bytes()) {
        let middle = x + pitch * (f64::from(place) + 0.5 - digits.len() as f64 / 2.0);
        let strokes = (0..).zip(STROKES).filter(|(bit, _)| DIGITS[usize::from(digit - b'0')] >> bit & 1 == 1);
        for (_, ends) in strokes {
            scene.bar(
                colour,
                ends.map(|[right, up]| [middle + 0.28 * pitch * right, y + 0.28 * up]),
                0.16 * pitch,
            );
        }
    }
}
