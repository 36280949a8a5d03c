//! The 96 hand-made features: a block for each cook, and then where the two stand.

use super::game::{Cook, Direction, Game, Item, POT_SIZE, Soup};
use super::layout::{Layout, Tile};
use crate::Field;

const BLOCK: usize = 46;
pub(super) const COUNT: usize = 2 * BLOCK + 4;

// Where the parts of a block start.
const HELD: usize = 4;
const ONION: usize = 8;
const TOMATO: usize = 10;
const DISH: usize = 12;
const SOUP: usize = 14;
const SOUP_CONTENTS: usize = 16;
const HATCH: usize = 18;
const EMPTY_COUNTER: usize = 20;
const POTS: [usize; 2] = [22, 32];
const WALLS: usize = 42;

pub(super) fn fields(layout: &Layout) -> Vec<Field> {
    let spans = [layout.width, layout.height()].map(|side| (side - 1) as f32);
    let up_to = |most: u8, names: &str| -> Vec<_> {
        names.split(' ').map(|name| (name.to_owned(), 0.0, f32::from(most))).collect()
    };
    let offsets = |names: &str| -> Vec<_> {
        let both = |name| {
            ["x", "y"].into_iter().zip(spans).map(move |(axis, span)| (format!("{name}d{axis}"), -span, span))
        };
        names.split(' ').flat_map(both).collect()
    };
    let within = |prefix: &str, parts: &[Vec<(String, f32, f32)>]| -> Vec<_> {
        parts.concat().into_iter().map(|(name, low, high)| (format!("{prefix}{name}"), low, high)).collect()
    };
    let ways = [up_to(1, "north south east west")];
    let contents = up_to(POT_SIZE, "onions tomatoes");
    let flags = up_to(1, "exists empty full cooking finished");
    let pot = [flags, contents.clone(), up_to(layout.max_ticks(), "ticks_left"), offsets("")];
    let block = [
        within("faces_", &ways),
        within("holds_", &[up_to(1, "onion soup dish tomato")]),
        offsets("onion_ tomato_ dish_ soup_"),
        within("soup_", &[contents]),
        offsets("hatch_ counter_"),
        within("pot0_", &pot),
        within("pot1_", &pot),
        within("wall_", &ways),
    ];
    let own_position = vec![("x".into(), 0.0, spans[0]), ("y".into(), 0.0, spans[1])];
    let all = [within("", &block), within("partner_", &block), offsets("partner_"), own_position];
    all.concat().iter().map(|(name, low, high)| Field::continuous(name, "", *low, *high)).collect()
}

pub(super) fn write(game: &Game, seat: usize, features: &mut [f32]) {
    let [own, partner] = [seat, 1 - seat].map(|seat| game.cooks[seat]);
    features.fill(0.0);
    write_block(game, own, &mut features[..BLOCK]);
    write_block(game, partner, &mut features[BLOCK..]);
    features[2 * BLOCK..][..2].copy_from_slice(&offset(game, own.cell, partner.cell));
    features[2 * BLOCK + 2..].copy_from_slice(&offset(game, 0, own.cell));
}

fn offset(game: &Game, from: usize, to: usize) -> [f32; 2] {
    let [from, to] = [from, to].map(|cell| game.layout.position(cell));
    [0, 1].map(|axis| to[axis] as f32 - from[axis] as f32)
}

fn write_block(game: &Game, Cook { cell, facing, held }: Cook, block: &mut [f32]) {
    let layout = game.layout();
    block[facing as usize] = 1.0;
    for way in Direction::ALL {
        block[WALLS + way as usize] = f32::from(layout.tiles[layout.ahead(cell, way)] != Tile::Floor);
    }
    let mut is_written = [false; BLOCK];
    // What the cook holds is nearest of all.
    let carried = held.map(|item| (cell, Tile::Counter, Some(item)));
    let reached = layout.routes.nearest_first(cell, facing).map(|at| (at, layout.tiles[at], game.items[at]));
    for (target, tile, item) in carried.into_iter().chain(reached) {
        let part = match (tile, item) {
            (Tile::Pot, _) => POTS[usize::from(is_written[POTS[0]])],
            (Tile::Onions, _) | (_, Some(Item::Onion)) => ONION,
            (Tile::Tomatoes, _) | (_, Some(Item::Tomato)) => TOMATO,
            (Tile::Dishes, _) | (_, Some(Item::Dish)) => DISH,
            (_, Some(Item::Soup(_))) => SOUP,
            (Tile::Hatch, _) => HATCH,
            (Tile::Counter | Tile::Floor, None) => EMPTY_COUNTER,
        };
        if std::mem::replace(&mut is_written[part], true) {
            continue;
        }
        let mut start = part;
        if tile == Tile::Pot {
            block[part..][..8].copy_from_slice(&pot(game.soup_in(target)));
            start += 8;
        } else if let Some(Item::Soup(Soup { onions, tomatoes, .. })) = item {
            block[SOUP_CONTENTS..][..2].copy_from_slice(&[onions, tomatoes].map(f32::from));
        }
        block[start..][..2].copy_from_slice(&offset(game, cell, target));
    }
    if let Some(item) = held {
        let place = match item {
            Item::Onion => 0,
            Item::Soup(_) => 1,
            Item::Dish => 2,
            Item::Tomato => 3,
        };
        block[HELD + place] = 1.0;
    }
}

fn pot(contents: Option<Soup>) -> [f32; 8] {
    let soup @ Soup { onions, tomatoes, ticks_left } = contents.unwrap_or_default();
    let [is_empty, is_full, is_cooking, is_finished] =
        [contents.is_none(), soup.is_full(), ticks_left > Some(0), ticks_left == Some(0)].map(u8::from);
    [1, is_empty, is_full, is_cooking, is_finished, onions, tomatoes, ticks_left.unwrap_or(0)].map(f32::from)
}
