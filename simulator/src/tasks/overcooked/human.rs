//! The public games between people, which are fetched on first use.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::plan::DEFAULT_TICKS;
use super::{Action, Cook, Direction, Game, HORIZON, Item, Layout, Plan, Rules, Soup};
use crate::Error;
use crate::notice::Notify;
use crate::python::virtual_environment;

/// A command that uses the games shows this credit.
pub const CREDIT: &str =
    "the human games were collected by Carroll, Shah, Ho, Griffiths, Seshia, Abbeel and Dragan (2019)";

const PACKAGE: &str = "--no-deps\novercooked-ai==1.1.0";
const READER: &str = include_str!("human_games.py");
/// The games were recorded at 5 points a soup.
const POINTS_PER_RECORDED_POINT: f64 = 4.0;

/// A half of the human games. No game is in both.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// These games are for cloning a partner to train beside.
    Train,
    /// These games are for cloning a partner to be evaluated beside.
    Test,
}

/// One step of one game.
#[allow(missing_docs)]
pub struct HumanStep {
    pub before: Game,
    pub actions: [Action; 2],
    pub after: Game,
    pub score: u32,
}

#[derive(Deserialize)]
struct Row {
    layout_name: String,
    state: State,
    joint_action: [Move; 2],
    next_state: State,
    reward: f64,
}

#[derive(Deserialize)]
struct State {
    players: [Person; 2],
    objects: HashMap<String, Object>,
}

#[derive(Deserialize)]
struct Person {
    position: [usize; 2],
    orientation: [isize; 2],
    held_object: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    name: String,
    position: [usize; 2],
    /// A soup's ingredient, how many it has, and the ticks since it started.
    state: Option<(String, u8, u32)>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Move {
    Walk([isize; 2]),
    Interact(serde::de::IgnoredAny),
}

/// Returns the virtual environment that holds the games, and installs it if need be.
pub fn package(notify: Notify) -> Result<PathBuf, Error> {
    virtual_environment("overcooked", PACKAGE, None, notify)
}

/// Returns every step that was played on these layouts, game after game.
pub fn human_steps(split: Split, layouts: &[Plan], notify: Notify) -> Result<Vec<HumanStep>, Error> {
    let python = package(notify)?.join("bin/python");
    let name = if split == Split::Train { "train" } else { "test" };
    let unreadable = |cause: String| Error::other(format!("cannot read the human games: {cause}"));
    let output = Command::new(python).args(["-I", "-c", READER, name]).output();
    let output = output.map_err(|error| unreadable(error.to_string()))?;
    if !output.status.success() {
        return Err(unreadable(String::from_utf8_lossy(&output.stderr).trim_end().into()));
    }
    let layouts: Vec<_> =
        layouts.iter().map(|plan| Layout::new(plan.clone()).map(Arc::new)).collect::<Result<_, _>>()?;
    let mut steps = Vec::new();
    for row in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
        let row: Row = row.map_err(|error| unreadable(error.to_string()))?;
        let plan = Plan::classic(&row.layout_name);
        let is_played = |layout: &&Arc<Layout>| plan.iter().any(|plan| plan.is_same_kitchen(layout.plan()));
        steps.extend(layouts.iter().find(is_played).map(|layout| HumanStep {
            before: row.state.game(layout),
            actions: row.joint_action.each_ref().map(Move::action),
            after: row.next_state.game(layout),
            score: (row.reward * POINTS_PER_RECORDED_POINT) as u32,
        }));
    }
    Ok(steps)
}

fn direction(offset: [isize; 2]) -> Option<Direction> {
    Direction::ALL.into_iter().find(|way| way.offset() == offset)
}

impl Move {
    fn action(&self) -> Action {
        match *self {
            Self::Walk(offset) => direction(offset).map_or(Action::Stay, |way| Action::ALL[way as usize]),
            Self::Interact(_) => Action::Interact,
        }
    }
}

impl State {
    fn game(&self, layout: &Arc<Layout>) -> Game {
        let (mut game, cell) =
            (Game::new(layout.clone(), Rules::Old, HORIZON), |[x, y]: [usize; 2]| y * layout.width + x);
        game.cooks = self.players.each_ref().map(|person| Cook {
            cell: cell(person.position),
            facing: direction(person.orientation).unwrap_or(Direction::North),
            held: person.held_object.as_ref().map(Object::item),
        });
        self.objects.values().for_each(|object| game.items[cell(object.position)] = Some(object.item()));
        game
    }
}

impl Object {
    /// Converts a recorded object. These kitchens have no tomatoes.
    fn item(&self) -> Item {
        match self.state {
            Some((_, onions, cooked)) => {
                let ticks_left = (cooked > 0).then(|| u32::from(DEFAULT_TICKS).saturating_sub(cooked) as u8);
                Item::Soup(Soup { onions, tomatoes: 0, ticks_left })
            }
            None if self.name == "dish" => Item::Dish,
            None => Item::Onion,
        }
    }
}
