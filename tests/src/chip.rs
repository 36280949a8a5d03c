//! Measures programs on emulated chips.

use std::process::{Command, Output, Stdio};

use object::{Object, ObjectSection};
use policy_toolchain::internal::{Chip, Device, decode_log};
use policy_toolchain::{Activation, Head, PolicyFile, Weights};
use simulator::{Field, Image};

use crate::pictures::{self, Sketch};
use crate::{built, networks};

/// Returns a QEMU command that runs a built firmware image. An empty `program` selects the link firmware.
pub fn qemu(core: &str, program: &str) -> Command {
    let mut qemu = Chip::named(core).unwrap().qemu(&built(&image_path(core, program)));
    qemu.stdin(Stdio::null());
    qemu
}

/// Boots the core's link firmware, with `file` in place of the lander and with further `arguments` for QEMU.
pub fn boot(core: &str, file: Option<&PolicyFile>, arguments: &[String]) -> Result<Device, String> {
    Device::emulate(Chip::named(core).unwrap(), &built(&image_path(core, "")), file, arguments)
        .map_err(|error| error.to_string())
}

fn image_path(core: &str, program: &str) -> String {
    format!("firmware/{core}{}{program}.elf", if program.is_empty() { "" } else { "-" })
}

/// Returns the ELF file of a built firmware image.
pub fn image(core: &str, program: &str) -> Vec<u8> {
    std::fs::read(built(&image_path(core, program))).expect(crate::HINT)
}

/// Runs a program that must exit with success, and returns its decoded log.
pub fn log(core: &str, program: &str) -> String {
    let Output { stdout, .. } = crate::succeed(qemu(core, program).args(["-serial", "none"]));
    decode_log(&image(core, program), &stdout).unwrap().join("\n")
}

/// Lists both weight sizes, the narrower first.
pub const WIDTHS: [Weights; 2] = [Weights::Int8, Weights::Int16];

/// The benchmarks compare two networks with these layer widths, from the inputs to the outputs.
pub const NETWORKS: [[usize; 4]; 2] = [[8, 64, 64, 4], [24, 256, 256, 4]];

/// Returns the policy file of a network with these widths and an argmax head.
pub fn network(widths: [usize; 4], activation: Activation, weights: Weights) -> Vec<u8> {
    let spec = networks::spec(widths[0], vec![Field::discrete("action", widths[3] as u32)]);
    networks::file(&networks::network(spec, &widths[1..3], activation, Head::Argmax), weights)
}

/// Returns those of [`convolutional_networks`] that fit an emulated board with either weight size.
pub fn small_convolutional_networks() -> impl Iterator<Item = (&'static str, Sketch)> {
    convolutional_networks().into_iter().filter(|(_, sketch)| sketch.products < 1 << 20)
}

/// Returns convolutional ReLU networks, each with a description of its input image and its layers.
pub fn convolutional_networks() -> Vec<(&'static str, Sketch)> {
    let sketch = |image| Sketch::new(pictures::spec(image, &[4]), Head::Argmax, Activation::Relu);
    let strided = |sketch: Sketch, first| {
        sketch.convolution(8, first).activated().convolution(16, [3, 2, 0]).activated().ending(32)
    };
    let pooled =
        |sketch: Sketch, filters| sketch.convolution(filters, [3, 1, 1]).activated().max_pool([2, 2, 0]);
    vec![
        ("32x32x1, 8 of 5x5 by 2, 16 of 3x3 by 2, 32, 4", strided(sketch(Image::new(32, 32, 1)), [5, 2, 0])),
        ("24x24x3, 8 of 3x3 by 2, 16 of 3x3 by 2, 32, 4", strided(sketch(Image::new(24, 24, 3)), [3, 2, 0])),
        (
            "16x16x1, 8 and 16 of 3x3, each padded and pooled, 32, 4",
            pooled(pooled(sketch(Image::new(16, 16, 1)), 8), 16).ending(32),
        ),
        ("16x16x3, an IMPALA stage of 8, 32, 4", sketch(Image::new(16, 16, 3)).impala(&[8], 32)),
        ("10x10x27, microRTS, 128, 4", sketch(Image::new(10, 10, 27)).micro_rts(128)),
        ("84x84x4, Nature", sketch(Image::new(84, 84, 1).with_planes(4)).nature()),
    ]
}

/// A footprint is the bytes that the lander adds to an empty Cortex-M4 program.
pub struct Footprint {
    /// The added flash, not counting the policy file.
    pub code: u64,
    /// The added static data and peak stack use.
    pub ram: u64,
}

impl Footprint {
    /// Measures a runtime with only the kinds of layer that the lander has.
    pub fn lean() -> Self {
        Self::added_by("lean-footprint_lander")
    }

    /// Measures a runtime with its default features.
    pub fn by_default() -> Self {
        Self::added_by("footprint_lander")
    }

    /// Measures a runtime that also has the `convolution` and `recurrent` features.
    pub fn with_every_layer() -> Self {
        Self::added_by("convolution-footprint_lander")
    }

    fn added_by(program: &str) -> Self {
        let [empty, lander] = ["footprint_empty", program].map(Self::of);
        let file = std::fs::metadata(crate::repository("models/LunarLander-v2.policy")).unwrap().len();
        Self { code: lander.code - empty.code - file, ram: lander.ram - empty.ram }
    }

    fn of(program: &str) -> Self {
        let image = image("cortex-m4", program);
        let image = object::File::parse(&image[..]).unwrap();
        let size = |names: &[&str]| {
            names.iter().map(|name| image.section_by_name(name).unwrap().size()).sum::<u64>()
        };
        let eighths = qemu("cortex-m4", program).args(["-serial", "none"]).status().unwrap().code().unwrap();
        assert!(eighths < 255, "{program} failed, or its stack is too deep to report");
        Self {
            code: size(&[".text", ".rodata", ".data"]),
            ram: size(&[".data", ".bss", ".uninit"]) + 8 * eighths as u64,
        }
    }
}
