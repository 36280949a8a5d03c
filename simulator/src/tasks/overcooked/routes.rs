//! What a cook can reach from each place, in order of the steps that it takes.

use std::collections::VecDeque;

use super::game::Direction;
use super::layout::Tile;

#[derive(Debug)]
pub(super) struct Routes(Vec<[Vec<u16>; 4]>);

impl Routes {
    pub(super) fn new(tiles: &[Tile], width: usize) -> Self {
        let from = |cell: usize| match tiles[cell] {
            Tile::Floor => Direction::ALL.map(|facing| nearest_first(tiles, width, (cell, facing))),
            _ => Default::default(),
        };
        Self((0..tiles.len()).map(from).collect())
    }

    /// Returns the cells that are not floor, and that the cook can come to face if its partner is out of the way.
    pub(super) fn nearest_first(&self, cell: usize, facing: Direction) -> impl Iterator<Item = usize> {
        self.0[cell][facing as usize].iter().map(|&cell| cell.into())
    }
}

fn nearest_first(tiles: &[Tile], width: usize, start: (usize, Direction)) -> Vec<u16> {
    let (mut is_seen, mut steps_to_face) = (vec![[false; 4]; tiles.len()], vec![None; tiles.len()]);
    let mut queue = VecDeque::from([(start, 0)]);
    while let Some(((cell, facing), steps)) = queue.pop_front() {
        if std::mem::replace(&mut is_seen[cell][facing as usize], true) {
            continue;
        }
        steps_to_face[facing.from(cell, width)].get_or_insert(steps);
        queue.extend(Direction::ALL.map(|way| {
            let next = way.from(cell, width);
            ((if tiles[next] == Tile::Floor { next } else { cell }, way), steps + 1)
        }));
    }
    let is_reached = |&cell: &usize| tiles[cell] != Tile::Floor && steps_to_face[cell].is_some();
    let mut cells: Vec<usize> = (0..tiles.len()).filter(is_reached).collect();
    cells.sort_by_key(|&cell| (steps_to_face[cell], tiles[cell]));
    cells.into_iter().map(|cell| cell as u16).collect()
}
