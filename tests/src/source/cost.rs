//! Measures the instructions, the flash and the RAM of exported source.

use object::{Object, ObjectSection};
use policy_toolchain::PolicyFile;

use super::{Platform, export};
use crate::{Workshop, repository};

/// Counts the instructions of a whole `act` on floats, in source that is built with this `-O` flag.
pub fn instructions(platform: &Platform, file: &PolicyFile, optimisation: &str) -> u32 {
    let workshop = Workshop::default();
    let sources = [export(&workshop, file), repository("tests/c/one_act.c")];
    platform.count(&platform.build(&workshop, &sources, optimisation), "net_act")
}

/// A footprint is the bytes that a policy's self-test and its `act` add to a Cortex-M4 program.
#[derive(Debug)]
pub struct Footprint {
    /// The added flash, not counting the dense layers' weights, biases and scales.
    pub code: u64,
    /// The added static data and peak stack use.
    pub ram: u64,
}

impl Footprint {
    /// Measures source that is built with this `-O` flag.
    pub fn of(file: &PolicyFile, optimisation: &str) -> Self {
        let (workshop, platform) = (Workshop::default(), Platform::named("cortex-m4"));
        let sources = [export(&workshop, file), repository("tests/c/footprint.c")];
        let [empty, whole] = ["-DEMPTY", ""].map(|choice| {
            let program = platform.build(&workshop, &sources, &format!("{optimisation} {choice}"));
            let stack = u64::from_str_radix(&platform.run(&program), 16).unwrap();
            let image = std::fs::read(program).unwrap();
            let image = object::File::parse(&image[..]).unwrap();
            let size = |names: &[&str]| {
                names
                    .iter()
                    .filter_map(|name| image.section_by_name(name))
                    .map(|section| section.size())
                    .sum::<u64>()
            };
            Self { code: size(&[".text", ".rodata", ".data"]), ram: size(&[".data", ".bss"]) + stack }
        });
        let dense =
            file.model().layers().iter().filter(|layer| layer.kind().to_string().starts_with("dense"));
        let weights: u64 = dense.map(|layer| 4 * u64::from(layer.words)).sum();
        Self { code: whole.code - empty.code - weights, ram: whole.ram - empty.ram }
    }
}
