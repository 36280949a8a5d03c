//! A plan that has been checked, in the form that a game reads.

use super::game::{Direction, POT_SIZE, Rules, Soup};
use super::plan::{DEFAULT_TICKS, Plan, Recipe};
use super::routes::Routes;
use crate::Error;

const MAX_SIDE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tile {
    Floor,
    Pot,
    Onions,
    Tomatoes,
    Dishes,
    Hatch,
    /// This comes last, so that a supply counts as nearer than a counter that is as far away.
    Counter,
}

/// A checked plan. A cell is an index, counted row by row from the north-west.
#[derive(Debug)]
pub struct Layout {
    pub(super) plan: Plan,
    pub(super) width: usize,
    pub(super) tiles: Vec<Tile>,
    pub(super) pots: Vec<usize>,
    pub(super) starts: [usize; 2],
    pub(super) routes: Routes,
}

impl Layout {
    /// Checks a plan, and fails if no game can be played there.
    pub fn new(plan: Plan) -> Result<Self, Error> {
        let (width, tiles) = tiles(&plan.rows).map_err(Error::option)?;
        let letters = plan.rows.concat();
        if let Some(cook) = ['1', '2'].into_iter().find(|&cook| letters.matches(cook).count() != 1) {
            return Err(Error::option(format!(
                "the grid needs exactly one `{cook}`, where that cook starts"
            )));
        }
        let needs =
            [("P", "pot"), ("D", "supply of dishes"), ("S", "hatch"), ("OT", "supply of ingredients")];
        if let Some((tile, name)) =
            needs.iter().find(|(tiles, _)| !tiles.contains(|tile| letters.contains(tile)))
        {
            return Err(Error::option(format!("the grid has no {name} (`{}`)", &tile[..1])));
        }
        if plan.recipes.iter().any(|recipe| recipe.ticks == 0) {
            return Err(Error::option("a soup must cook for at least 1 tick"));
        }
        Ok(Self {
            pots: (0..tiles.len()).filter(|&cell| tiles[cell] == Tile::Pot).collect(),
            starts: ['1', '2'].map(|cook| letters.find(cook).expect("it was counted")),
            routes: Routes::new(&tiles, width),
            plan,
            width,
            tiles,
        })
    }

    /// Fails where no soup can earn anything, so that nothing could be learned.
    pub(crate) fn check_can_score(&self, rules: Rules) -> Result<(), Error> {
        let reached =
            self.starts.iter().flat_map(|&start| self.routes.nearest_first(start, Direction::North));
        let reached: Vec<Tile> = reached.map(|cell| self.tiles[cell]).collect();
        let has = |tile, count: u8| count == 0 || reached.contains(&tile);
        let cookable = self.plan.recipes.iter().filter(|recipe| {
            recipe.value > 0 && has(Tile::Onions, recipe.onions) && has(Tile::Tomatoes, recipe.tomatoes)
        });
        let fault = match cookable.map(|recipe| recipe.onions + recipe.tomatoes).max() {
            _ if ![Tile::Pot, Tile::Dishes, Tile::Hatch].iter().all(|&tile| has(tile, 1)) => {
                "the cooks cannot reach a pot, dishes and a hatch"
            }
            None => {
                "the cooks cannot reach the ingredients of any order (a bare grid orders only onion soup)"
            }
            Some(..POT_SIZE) if rules == Rules::Old => "the old rules cook only full pots: pass --rules new",
            Some(_) => return Ok(()),
        };
        Err(Error::option(format!("nothing can be scored in {}, as {fault}", self.plan.name)))
    }

    /// Returns the plan that it was made from.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns the number of columns, and that of rows.
    pub fn size(&self) -> [usize; 2] {
        [self.width, self.height()]
    }

    pub(super) fn height(&self) -> usize {
        self.plan.rows.len()
    }

    /// Returns how far a cell lies eastward and southward.
    pub fn position(&self, cell: usize) -> [usize; 2] {
        [cell % self.width, cell / self.width]
    }

    /// Returns the cell that a cook faces. No floor lies on the border, so there always is one.
    pub(super) fn ahead(&self, cell: usize, facing: Direction) -> usize {
        facing.from(cell, self.width)
    }

    fn recipe(&self, soup: Soup) -> Option<&Recipe> {
        self.plan
            .recipes
            .iter()
            .find(|recipe| (recipe.onions, recipe.tomatoes) == (soup.onions, soup.tomatoes))
    }

    pub(super) fn value(&self, soup: Soup) -> u16 {
        self.recipe(soup).map_or(0, |recipe| recipe.value)
    }

    pub(super) fn ticks(&self, soup: Soup) -> u8 {
        self.recipe(soup).map_or(DEFAULT_TICKS, |recipe| recipe.ticks)
    }

    pub(super) fn max_ticks(&self) -> u8 {
        self.plan.recipes.iter().map(|recipe| recipe.ticks).fold(DEFAULT_TICKS, u8::max)
    }
}

/// Reads the rows of a grid, and returns its width and its tiles.
fn tiles(rows: &[String]) -> Result<(usize, Vec<Tile>), String> {
    let width = rows.first().ok_or("it holds no grid")?.chars().count();
    let mut tiles = Vec::new();
    if width.max(rows.len()) > MAX_SIDE {
        return Err(format!("the grid is {width} by {}, and the limit is {MAX_SIDE} each way", rows.len()));
    }
    for (y, row) in rows.iter().enumerate() {
        for (x, letter) in row.chars().enumerate() {
            let place = || format!("row {}, column {} of the grid", y + 1, x + 1);
            let is_border = x == 0 || y == 0 || x + 1 == row.chars().count() || y + 1 == rows.len();
            tiles.push(match letter {
                '.' | '1' | '2' if is_border => return Err(format!("{} is floor on the border", place())),
                '.' | '1' | '2' => Tile::Floor,
                'P' => Tile::Pot,
                'O' => Tile::Onions,
                'T' => Tile::Tomatoes,
                'D' => Tile::Dishes,
                'S' => Tile::Hatch,
                'X' => Tile::Counter,
                _ => {
                    return Err(format!(
                        "{} is {letter:?}: use X, P, O, T, D, S, 1, 2, or `.` for floor",
                        place()
                    ));
                }
            });
        }
        if row.len() != width {
            return Err(format!(
                "row {} of the grid has {} cells, and the first has {width}",
                y + 1,
                row.len()
            ));
        }
    }
    Ok((width, tiles))
}
