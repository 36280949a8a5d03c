//! Reads a user's layout: a bare grid, or the dictionary of one of Overcooked-AI's `.layout` files.

use serde::Deserialize;

use super::Layout;
use super::game::POT_SIZE;
use super::plan::{DEFAULT_TICKS, DEFAULT_VALUE, Plan, Recipe};
use crate::Error;

const MAX_FILE_BYTES: usize = 64 << 10;
const DEFAULT_BONUS: u16 = 2;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Dictionary {
    grid: String,
    start_all_orders: Option<Vec<Order>>,
    start_bonus_orders: Option<Vec<Order>>,
    order_bonus: Option<u16>,
    delivery_reward: Option<u16>,
    recipe_values: Vec<u16>,
    onion_value: Option<u16>,
    tomato_value: Option<u16>,
    cook_time: Option<u16>,
    recipe_times: Vec<u16>,
    onion_time: Option<u16>,
    tomato_time: Option<u16>,
    rew_shaping_params: Option<serde::de::IgnoredAny>,
    start_state: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    ingredients: Vec<Ingredient>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Ingredient {
    Onion,
    Tomato,
}

impl Plan {
    /// Reads a plan from the text of a file.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::option(format!("it is over the limit of {} KiB", MAX_FILE_BYTES >> 10)));
        }
        let bare = text.lines().filter_map(|line| line.split('#').next()).collect::<Vec<_>>().join("\n");
        let plan = match bare.contains('{') {
            false => Self::plain(name, rows(&bare.to_uppercase())),
            true => {
                let dictionary: Dictionary =
                    json5::from_str(&as_json5(text)).map_err(|error| Error::option(error.to_string()))?;
                let recipes = dictionary.recipes().map_err(Error::option)?;
                Self { name: name.into(), rows: rows(&dictionary.grid), recipes }
            }
        };
        Layout::new(plan.clone()).map(|_| plan)
    }
}

fn rows(grid: &str) -> Vec<String> {
    grid.lines().map(|row| row.trim().replace(' ', ".")).filter(|row| !row.is_empty()).collect()
}

/// Converts a Python literal to JSON5. Each line stays where it was, so that an error can name it.
fn as_json5(python: &str) -> String {
    let python = python.replace("'''", r#"""""#);
    let parts = python.split(r#"""""#).enumerate().map(|(index, part)| match index % 2 {
        0 => part.replace("None", "null").replace('#', "//"),
        _ => format!("\"{}\"", part.replace('\n', "\\n\\\n")),
    });
    parts.collect()
}

impl Order {
    fn counts(&self) -> [usize; 2] {
        let onions = self.ingredients.iter().filter(|&item| *item == Ingredient::Onion).count();
        [onions, self.ingredients.len() - onions]
    }
}

impl Dictionary {
    fn recipes(&self) -> Result<Vec<Recipe>, String> {
        let [orders, bonuses] = [&self.start_all_orders, &self.start_bonus_orders]
            .map(|orders| orders.iter().flatten().map(Order::counts).collect::<Vec<_>>());
        self.check(&orders, &bonuses)?;
        let soups = (1..=POT_SIZE).flat_map(|size| (0..=size).map(move |onions| (onions, size - onions)));
        let mut recipes = Vec::new();
        for (onions, tomatoes) in soups {
            let counts = [onions, tomatoes].map(usize::from);
            let place = orders.iter().position(|&order| order == counts);
            // One figure for all soups wins over one for each order, and that over those of the ingredients.
            let figure = |for_all: Option<u16>, listed: &[u16], onion: Option<u16>, tomato: Option<u16>| {
                let summed = onion.zip(tomato).map(|(onion, tomato)| {
                    u64::from(onion) * u64::from(onions) + u64::from(tomato) * u64::from(tomatoes)
                });
                for_all.or_else(|| listed.get(place?).copied()).map(u64::from).or(summed)
            };
            let factor = match () {
                () if place.is_none() && !orders.is_empty() => 0,
                () if bonuses.contains(&counts) => self.order_bonus.unwrap_or(DEFAULT_BONUS),
                () => 1,
            };
            let value =
                figure(self.delivery_reward, &self.recipe_values, self.onion_value, self.tomato_value);
            let value = (u64::from(factor) * value.unwrap_or(DEFAULT_VALUE.into())).try_into();
            let ticks = figure(self.cook_time, &self.recipe_times, self.onion_time, self.tomato_time);
            let ticks = ticks.unwrap_or(DEFAULT_TICKS.into()).try_into();
            let recipe = Recipe {
                onions,
                tomatoes,
                value: value.map_err(|_| format!("a soup may earn at most {}", u16::MAX))?,
                ticks: ticks.map_err(|_| format!("a soup may cook for at most {} ticks", u8::MAX))?,
            };
            recipes.extend(((recipe.value, recipe.ticks) != (0, DEFAULT_TICKS)).then_some(recipe));
        }
        Ok(recipes)
    }

    fn check(&self, orders: &[[usize; 2]], bonuses: &[[usize; 2]]) -> Result<(), &'static str> {
        let fits_a_pot = |order: &[usize; 2]| (1..=POT_SIZE.into()).contains(&(order[0] + order[1]));
        let is_one_each = |list: &[u16]| [0, orders.len()].contains(&list.len());
        let faults = [
            (
                self.start_state.is_some(),
                "`start_state` must be left out: a game starts with an empty kitchen",
            ),
            (
                self.rew_shaping_params.is_some(),
                "`rew_shaping_params` must be None: shaped rewards are fixed",
            ),
            (!orders.iter().chain(bonuses).all(fits_a_pot), "an order must have from 1 to 3 ingredients"),
            (
                !orders.is_empty() && !bonuses.iter().all(|bonus| orders.contains(bonus)),
                "every bonus order must be in `start_all_orders`",
            ),
            (
                !is_one_each(&self.recipe_values) || !is_one_each(&self.recipe_times),
                "`recipe_values` and `recipe_times` need one entry for each of `start_all_orders`",
            ),
            (
                self.onion_value.is_some() != self.tomato_value.is_some()
                    || self.onion_time.is_some() != self.tomato_time.is_some(),
                "a value or a time for one ingredient needs one for the other",
            ),
        ];
        faults.into_iter().find(|(is_found, _)| *is_found).map_or(Ok(()), |(_, fault)| Err(fault))
    }
}
