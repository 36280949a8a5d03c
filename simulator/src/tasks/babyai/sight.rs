//! What one agent observes: some cells, perhaps the mission, and the message in force. Every field is discrete.
//!
//! A receiver is also told what it could remember for itself: the message's age, and its own last action.

use super::conversation::Conversation;
use super::world::{ACTIONS, COLOURS, Door, Item, Kind, MAX_STEPS, Thing};
use super::{Level, Protocol, Role};
use crate::Field;

/// The first choices of a cell's `kind`, in order.
const THINGS: [Thing; 8] = [
    Thing::Empty,
    Thing::Wall,
    Thing::Door(Door::Open, 0),
    Thing::Door(Door::Closed, 0),
    Thing::Door(Door::Locked, 0),
    Thing::Item(Item { kind: Kind::Key, colour: 0 }),
    Thing::Item(Item { kind: Kind::Ball, colour: 0 }),
    Thing::Item(Item { kind: Kind::Box, colour: 0 }),
];
/// In the grid, the further choices are the receiver with each of these.
const LOADS: [Thing; 4] = [THINGS[0], THINGS[5], THINGS[6], THINGS[7]];
/// What the original adds to the type of the receiver's cell.
const RECEIVER_MARK: u8 = 10;
/// The original places the receiver's two cells in an image with this side, at these rows of the middle column.
const NEAR_SIDE: usize = 7;
const NEAR_ROWS: [usize; 2] = [5, 6];
const MISSION: [(&str, u32); 3] =
    [("mission_is_ambiguous", 2), ("mission_colour", COLOURS as u32), ("mission_kind", 3)];
/// The vocabulary is "unknown", "go", "to", and then the choices of the mission's fields.
pub const WORDS: usize = 14;

/// What one role observes.
#[derive(Clone, Copy)]
pub struct Sight {
    /// If the agent sees the grid, this is its side. Otherwise it sees the cell ahead and the receiver's own.
    grid: Option<usize>,
    has_mission: bool,
    has_reminders: bool,
    protocol: Protocol,
}

impl Sight {
    pub(super) fn new(level: Level, protocol: Protocol, role: Role) -> Self {
        let grid = ((role == Role::Sender) != protocol.archimedean).then(|| level.size());
        Self {
            grid,
            has_mission: role == Role::Receiver || protocol.informed_sender,
            has_reminders: role == Role::Receiver,
            protocol,
        }
    }

    /// Returns the column and the row of each cell in the image. The outer walls never change, and are left out.
    fn places(&self) -> impl Iterator<Item = [usize; 2]> {
        let (rows, columns) = match self.grid {
            Some(size) => (1..size - 1, 1..size - 1),
            None => (NEAR_ROWS[0]..NEAR_ROWS[1] + 1, NEAR_SIDE / 2..NEAR_SIDE / 2 + 1),
        };
        rows.flat_map(move |y| columns.clone().map(move |x| [x, y]))
    }

    pub(super) fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        for [x, y] in self.places() {
            let (cell, kinds) = match self.grid {
                Some(_) => (format!("x{x}y{y}"), THINGS.len() + LOADS.len()),
                None => (if y == NEAR_ROWS[0] { "ahead" } else { "carried" }.into(), THINGS.len()),
            };
            fields.push(Field::discrete(&format!("{cell}_kind"), kinds as u32));
            fields.push(Field::discrete(&format!("{cell}_colour"), u32::from(COLOURS) + 1));
        }
        let mission = MISSION.iter().filter(|_| self.has_mission);
        fields.extend(mission.map(|(name, choices)| Field::discrete(name, *choices)));
        fields.extend(symbols(&self.protocol));
        if self.has_reminders {
            fields.push(Field::discrete("message_age", self.protocol.n.min(MAX_STEPS)));
            fields.push(Field::discrete("last_action", ACTIONS + 1));
        }
        fields
    }

    /// Writes the start of `observation`.
    pub(super) fn write(&self, conversation: &Conversation, mut observation: &mut [f32]) {
        let Conversation { world, is_ambiguous, message, last_action, .. } = conversation;
        let mut put = |values: &[f32]| {
            observation.split_off_mut(..values.len()).expect("it has room").copy_from_slice(values)
        };
        let load = world.carried.map_or(Thing::Empty, Thing::Item);
        match self.grid {
            None => {
                [world.cells[world.ahead()], load].into_iter().for_each(|thing| put(&described(thing, false)))
            }
            Some(size) => self.places().for_each(|place| {
                // Undoes the turns that make the receiver face up.
                let [x, y] = (0..=world.direction).fold(place, |[x, y], _| [size - 1 - y, x]);
                let is_receiver = y * size + x == world.position;
                put(&described(if is_receiver { load } else { world.cells[y * size + x] }, is_receiver));
            }),
        }
        if self.has_mission {
            let Item { kind, colour } = world.target;
            put(&[f32::from(*is_ambiguous), colour.into(), (kind as u8 - Kind::Key as u8).into()]);
        }
        put(message);
        if self.has_reminders {
            let age = world.steps % self.protocol.n.min(MAX_STEPS);
            put(&[age as f32, last_action.map_or(0.0, |action| (action + 1) as f32)]);
        }
    }

    /// Returns the shapes of the original model's inputs: the image, the words and the symbols. Each has rows, columns and channels.
    pub fn original_shapes(&self) -> [[usize; 3]; 3] {
        let side = self.grid.unwrap_or(NEAR_SIDE);
        let Protocol { len_message, num_symbols, .. } = self.protocol;
        let words = if self.has_mission { 2 + MISSION.len() } else { 1 };
        [[side, side, 3], [1, words, WORDS], [1, len_message as usize, num_symbols as usize]]
    }

    /// Converts an observation to the original model's inputs: MiniGrid's codes, and then one-hot rows.
    /// Each field adds a part that depends on no other.
    pub fn as_original(&self, observation: &[f32]) -> Vec<f32> {
        let [[side, ..], _, [_, length, symbols]] = self.original_shapes();
        let mut image = vec![if self.grid.is_some() { Thing::Wall.code() } else { [0; 3] }; side * side];
        let mut choices = observation.iter().map(|&choice| choice as usize);
        for [x, y] in self.places() {
            let [kind, colour] = [(); 2].map(|()| choices.next().expect("the observation is whole"));
            let [code, grey, state] = THINGS.iter().chain(&LOADS).nth(kind).expect("it is a choice").code();
            let mark = if kind < THINGS.len() { 0 } else { RECEIVER_MARK };
            image[y * side + x] = [code + mark, grey + colour.saturating_sub(1) as u8, state];
        }
        let mut words = vec![0];
        if self.has_mission {
            let firsts = MISSION
                .iter()
                .scan(3, |first, (_, count)| Some(std::mem::replace(first, *first + *count as usize)));
            words = [1, 2]
                .into_iter()
                .chain(firsts.zip(&mut choices).map(|(first, choice)| first + choice))
                .collect();
        }
        let one_hot = |count: usize| move |hot: usize| (0..count).map(move |index| f32::from(index == hot));
        let rows =
            words.into_iter().flat_map(one_hot(WORDS)).chain(choices.take(length).flat_map(one_hot(symbols)));
        image.into_iter().flatten().map(f32::from).chain(rows).collect()
    }
}

/// Returns the fields of a message.
pub(super) fn symbols(protocol: &Protocol) -> impl Iterator<Item = Field> {
    (0..protocol.len_message).map(|index| Field::discrete(&format!("symbol_{index}"), protocol.num_symbols))
}

/// Returns a cell's `kind`, and its `colour`: 0 for none, and else one more than MiniGrid's.
fn described(thing: Thing, is_receiver: bool) -> [f32; 2] {
    let (kind, colour) = match thing {
        Thing::Empty => (0, 0),
        Thing::Wall => (1, 0),
        Thing::Door(state, colour) => (2 + state as u8, colour + 1),
        Thing::Item(Item { kind, colour }) => (kind as u8, colour + 1),
    };
    let load = kind.saturating_sub(Kind::Key as u8 - 1);
    [if is_receiver { THINGS.len() as u8 + load } else { kind }.into(), colour.into()]
}
