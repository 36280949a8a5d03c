//! The lossless encoding: 26 counts for each cell, in the order column, row, plane.

use super::game::{Game, Item, Soup};
use super::layout::{Layout, Tile};
use crate::Image;

const PLANES: usize = 26;
// Where each group of planes starts.
const FACING: usize = 2;
const FIXTURES: usize = 10;
const WAITING_CONTENTS: usize = 16;
const STARTED_CONTENTS: usize = 18;
const TICKS_LEFT: usize = 20;
const FINISHED: usize = 21;
const LOOSE: usize = 22;
const URGENT: usize = 25;

const FIXTURE_ORDER: [Tile; 6] =
    [Tile::Pot, Tile::Counter, Tile::Onions, Tile::Tomatoes, Tile::Dishes, Tile::Hatch];
const URGENT_STEPS: u32 = 40;

/// Returns the image's shape. Its rows are the kitchen's columns, as networks from elsewhere expect.
pub(super) fn image(layout: &Layout) -> Image {
    Image::new(layout.width, layout.height(), PLANES).with_brightest(layout.max_ticks())
}

pub(super) fn write(game: &Game, seat: usize, values: &mut [f32]) {
    let layout = game.layout();
    let place = |cell| {
        let [x, y] = layout.position(cell);
        x * layout.height() + y
    };
    values.fill(0.0);
    let cells = values.as_chunks_mut::<PLANES>().0;
    for (cell, (tile, item)) in layout.tiles.iter().zip(&game.items).enumerate() {
        let planes = &mut cells[place(cell)];
        if let Some(fixture) = FIXTURE_ORDER.iter().position(|fixture| fixture == tile) {
            planes[FIXTURES + fixture] = 1.0;
        }
        planes[URGENT] = f32::from(game.steps_left < URGENT_STEPS);
        mark(*item, planes);
    }
    for (whose, cook) in [seat, 1 - seat].map(|seat| game.cooks[seat]).into_iter().enumerate() {
        let planes = &mut cells[place(cook.cell)];
        planes[whose] = 1.0;
        planes[FACING + 4 * whose + cook.facing as usize] = 1.0;
        mark(cook.held, planes);
    }
}

fn mark(item: Option<Item>, planes: &mut [f32; PLANES]) {
    match item {
        None => {}
        Some(Item::Dish) => planes[LOOSE] = 1.0,
        Some(Item::Onion) => planes[LOOSE + 1] = 1.0,
        Some(Item::Tomato) => planes[LOOSE + 2] = 1.0,
        Some(Item::Soup(Soup { onions, tomatoes, ticks_left })) => {
            let contents = if ticks_left.is_some() { STARTED_CONTENTS } else { WAITING_CONTENTS };
            planes[contents..][..2].copy_from_slice(&[onions, tomatoes].map(f32::from));
            planes[TICKS_LEFT] = ticks_left.unwrap_or(0).into();
            planes[FINISHED] = f32::from(ticks_left == Some(0));
        }
    }
}
