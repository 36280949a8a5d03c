//! Draws a game. A cell is one unit wide.

use super::game::{Cook, Game, Item, Soup};
use super::layout::Tile;
use crate::scene::{BLUE, Colour, GREY, INK, Legend, ORANGE, PAPER, Point, Scene};

const FLOOR: Colour = [232, 226, 212];
const WOOD: Colour = [166, 124, 86];
const CRATE: Colour = [112, 80, 54];
const ONION: Colour = [240, 205, 90];
const TOMATO: Colour = [214, 69, 56];
const GREEN: Colour = [56, 150, 96];
const WHITE: Colour = [255; 3];
const APRONS: [Colour; 2] = [BLUE, GREEN];
/// Where three things lie around a centre.
const HEAP: [Point; 3] = [[0.0, 1.0], [-0.87, -0.5], [0.87, -0.5]];

const LEGEND: Legend = Legend {
    goal: "Serve as many soups as possible. Fill a pot with three onions, or as your own layout orders. Bring a dish when the soup is ready, and serve it at the star.",
    key: &[
        (ONION, "onions"),
        (WHITE, "dishes"),
        (GREY, "a pot, with a bar that fills as it cooks"),
        (INK, "the star, where soup is served"),
        (WOOD, "a counter, which holds one thing"),
    ],
    if_terminated: "The time is up.",
    if_truncated: "The time is up.",
};

impl Game {
    /// Draws the game. The first cook is blue, and the second green.
    pub fn scene(&self) -> Scene {
        let layout = self.layout();
        let mut scene = Scene::new([[0.0, -(layout.height() as f64)], [layout.width as f64, 0.0]], FLOOR)
            .explained(LEGEND);
        let centre = |cell| {
            let [x, y] = layout.position(cell);
            [x as f64 + 0.5, -(y as f64) - 0.5]
        };
        for (cell, &tile) in layout.tiles.iter().enumerate() {
            fixture(&mut scene, tile, centre(cell));
            match (tile, self.items[cell]) {
                (Tile::Pot, Some(Item::Soup(soup))) => {
                    pot(&mut scene, soup, layout.ticks(soup), centre(cell))
                }
                (_, Some(lying)) => item(&mut scene, lying, centre(cell)),
                (_, None) => {}
            }
        }
        for (Cook { cell, facing, held }, apron) in self.cooks.into_iter().zip(APRONS) {
            let [east, south] = facing.offset().map(|steps| steps as f64);
            let at = |ahead: f64, aside: f64| {
                shifted(centre(cell), [east * ahead + south * aside, east * aside - south * ahead], 1.0)
            };
            scene.polygon(apron, [at(0.48, 0.0), at(0.1, 0.3), at(0.1, -0.3)]);
            scene.disc(apron, at(-0.03, 0.0), 0.33);
            scene.disc(WHITE, at(-0.1, 0.0), 0.16);
            held.into_iter().for_each(|held| item(&mut scene, held, at(0.28, 0.0)));
        }
        scene
    }
}

fn shifted([x, y]: Point, [right, up]: Point, scale: f64) -> Point {
    [x + scale * right, y + scale * up]
}

fn fixture(scene: &mut Scene, tile: Tile, centre: Point) {
    if tile != Tile::Floor {
        scene.square(WOOD, centre, 0.98);
    }
    let supply = match tile {
        Tile::Floor | Tile::Counter => return,
        Tile::Pot => {
            scene.bar(INK, [-0.46, 0.46].map(|right| shifted(centre, [right, 0.0], 1.0)), 0.14);
            scene.disc(INK, centre, 0.37);
            return scene.disc(GREY, centre, 0.3);
        }
        Tile::Hatch => {
            scene.square(INK, centre, 0.8);
            let star = (0..10).map(|corner: u8| {
                let angle = std::f64::consts::PI * (0.5 + 0.2 * f64::from(corner));
                crate::scene::towards(centre, angle, if corner.is_multiple_of(2) { 0.3 } else { 0.13 })
            });
            return scene.polygon(PAPER, star);
        }
        Tile::Onions => ONION,
        Tile::Tomatoes => TOMATO,
        Tile::Dishes => WHITE,
    };
    scene.square(CRATE, centre, 0.8);
    HEAP.into_iter().for_each(|place| scene.disc(supply, shifted(centre, place, 0.19), 0.15));
}

fn ingredients(scene: &mut Scene, soup: Soup, centre: Point, size: f64) {
    let colours = [(ONION, soup.onions), (TOMATO, soup.tomatoes)];
    let each = colours.into_iter().flat_map(|(colour, count)| std::iter::repeat_n(colour, count.into()));
    each.zip(HEAP).for_each(|(colour, place)| scene.disc(colour, shifted(centre, place, 1.25 * size), size));
}

fn pot(scene: &mut Scene, soup: Soup, ticks: u8, centre: Point) {
    if let Some(left) = soup.ticks_left {
        scene.disc(if left == 0 { ORANGE } else { CRATE }, centre, 0.3);
        let bar = |share: f64| [-0.4, 0.8 * share - 0.4].map(|right| shifted(centre, [right, -0.41], 1.0));
        scene.bar(PAPER, bar(1.0), 0.1);
        scene.bar(if left == 0 { GREEN } else { INK }, bar(1.0 - f64::from(left) / f64::from(ticks)), 0.1);
    }
    ingredients(scene, soup, centre, 0.11);
}

fn item(scene: &mut Scene, item: Item, centre: Point) {
    let (colour, radius) = match item {
        Item::Onion => (ONION, 0.16),
        Item::Tomato => (TOMATO, 0.16),
        Item::Dish | Item::Soup(_) => (WHITE, 0.22),
    };
    scene.disc(INK, centre, radius + 0.02);
    scene.disc(colour, centre, radius);
    if let Item::Soup(soup) = item {
        scene.disc(ORANGE, centre, 0.17);
        ingredients(scene, soup, centre, 0.055);
    }
}
