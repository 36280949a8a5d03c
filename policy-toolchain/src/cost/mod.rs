//! What a policy takes of a chip, known from its file alone.
//!
//! The runtime counts how often `act` runs each piece of its code, and prices.csv has what each piece takes on
//! each core. `cargo xtask prices` measures those again, which any change to the runtime's code calls for.

use std::collections::HashMap;
use std::sync::LazyLock;

use policy_runtime::internal::Work;
use serde::{Serialize, Serializer};

use crate::chip::{CHIPS, Chip};
use crate::file::PolicyFile;

/// Each step has a price in each column, which is named for a core and a unit.
static PRICES: LazyLock<HashMap<String, HashMap<String, f64>>> = LazyLock::new(|| {
    let mut reader = csv::Reader::from_reader(include_str!("prices.csv").as_bytes());
    let columns: Vec<String> =
        reader.headers().expect("the table has a header").iter().map(Into::into).collect();
    let row = |(step, prices): (String, Vec<f64>)| (step, columns[1..].iter().cloned().zip(prices).collect());
    reader.deserialize().map(|record| row(record.expect("the table holds numbers"))).collect()
});

/// The memory that a policy takes, and the time of one fixed-point `act` with no mask and no sampling.
#[derive(Serialize, Clone, Debug)]
pub struct Cost {
    /// The file has this size.
    pub flash_bytes: usize,
    /// A loaded policy takes this much RAM in C or in Rust, whichever takes more, without the stack.
    pub ram_bytes: usize,
    /// The instructions are predicted for every core.
    pub instructions: ByCore,
    /// The cycles are modelled with no wait states, for the cores that have timing tables.
    pub cycles: ByCore,
}

/// A count for some of the cores, in the order of their list.
#[derive(Clone, Debug)]
pub struct ByCore(Vec<(&'static str, u64)>);

impl ByCore {
    /// Returns each core's name, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().copied()
    }

    /// Returns the count for one core.
    pub fn on(&self, chip: &Chip) -> Option<u64> {
        self.0.iter().find(|(name, _)| *name == chip.name).map(|(_, count)| *count)
    }
}

impl Serialize for ByCore {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

impl Cost {
    /// Predicts the cost from the layer table.
    pub fn of(file: &PolicyFile) -> Self {
        let work = file.model().work();
        let total = |chip: &Chip, unit| (chip.name, Self::price(&work, chip, unit));
        Self {
            flash_bytes: file.bytes().len(),
            ram_bytes: file.ram_bytes(),
            instructions: ByCore(CHIPS.iter().map(|chip| total(chip, "instructions")).collect()),
            cycles: ByCore(Chip::timed().map(|chip| total(chip, "cycles")).collect()),
        }
    }

    /// Returns what some work takes on a core, in `instructions` or in `cycles`.
    pub fn price(Work(steps): &Work, chip: &Chip, unit: &str) -> u64 {
        let column = format!("{} {unit}", chip.name);
        let price = |step| {
            let price = PRICES.get(&format!("{step:?}")).and_then(|prices| prices.get(&column));
            price.unwrap_or_else(|| panic!("{step:?} has no price in {column}: run `cargo xtask prices`"))
        };
        steps.iter().map(|(step, &times)| price(step) * times as f64).sum::<f64>().round() as u64
    }

    /// Returns the lines that a command prints: the memory, and then the time on each of `chips`.
    pub fn lines<'a>(&self, chips: impl IntoIterator<Item = &'a Chip>) -> String {
        let mut lines =
            format!("memory       {} bytes of flash, {} of RAM\n", self.flash_bytes, self.ram_bytes);
        for (index, chip) in chips.into_iter().enumerate() {
            let label = if index == 0 { "one act" } else { "" };
            let name = chip.name;
            let instructions = self.instructions.on(chip).expect("every core has a count");
            let cycles =
                self.cycles.on(chip).map_or(String::new(), |cycles| format!(", {cycles} modelled cycles"));
            lines += &format!("{label:13}{instructions} instructions{cycles} on {name}\n");
        }
        lines
    }
}
