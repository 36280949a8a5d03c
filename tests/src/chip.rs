//! Measures programs on emulated chips.

use std::process::{Command, Output, Stdio};

use object::{Object, ObjectSection};
use policy_toolchain::internal::{Chip, Device, decode_log};
use policy_toolchain::{Activation, Head, PolicyFile, Weights};
use simulator::{Field, Image};

use crate::pictures::{self, Sketch};
use crate::{built, networks};

/// QEMU, ready to run one of the built images. `program` is empty for the link's.
pub fn qemu(core: &str, program: &str) -> Command {
    let mut qemu = Chip::named(core).unwrap().qemu(&built(&image_path(core, program)));
    qemu.stdin(Stdio::null());
    qemu
}

/// Boots the core's link, with `file` in place of the lander and with further `arguments` for QEMU.
pub fn boot(core: &str, file: Option<&PolicyFile>, arguments: &[String]) -> Result<Device, String> {
    Device::emulate(Chip::named(core).unwrap(), &built(&image_path(core, "")), file, arguments)
        .map_err(|error| error.to_string())
}

fn image_path(core: &str, program: &str) -> String {
    format!("firmware/{core}{}{program}.elf", if program.is_empty() { "" } else { "-" })
}

/// The ELF file of one of the built images.
pub fn image(core: &str, program: &str) -> Vec<u8> {
    std::fs::read(built(&image_path(core, program))).expect(crate::HINT)
}

/// What a program logs before it exits with success.
pub fn log(core: &str, program: &str) -> String {
    let Output { stdout, .. } = crate::succeed(qemu(core, program).args(["-serial", "none"]));
    decode_log(&image(core, program), &stdout).unwrap().join("\n")
}

/// Both sizes of weight, from the narrower.
pub const WIDTHS: [Weights; 2] = [Weights::Int8, Weights::Int16];

/// The widths of the two networks that the benchmarks compare, from their inputs to their choices.
pub const NETWORKS: [[usize; 4]; 2] = [[8, 64, 64, 4], [24, 256, 256, 4]];

/// The file of a network of these widths, with an argmax head.
pub fn network(widths: [usize; 4], activation: Activation, weights: Weights) -> Vec<u8> {
    let spec = networks::spec(widths[0], vec![Field::discrete("action", widths[3] as u32)]);
    networks::file(&networks::network(spec, &widths[1..3], activation, Head::Argmax), weights)
}

/// Those of [`convolutional_networks`] that fit an emulated board at either width.
pub fn small_convolutional_networks() -> impl Iterator<Item = (&'static str, Sketch)> {
    convolutional_networks().into_iter().filter(|(_, sketch)| sketch.products < 1 << 20)
}

/// Convolutional ReLU networks, each with its description: the picture, and then each layer's outputs.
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

/// What the lander adds to an empty Cortex-M4 program, in bytes.
pub struct Footprint {
    /// Flash, less the policy file.
    pub code: u64,
    /// Static data, and the deepest that the stack went.
    pub ram: u64,
}

impl Footprint {
    /// With only the kinds of layer that the lander has.
    pub fn lean() -> Self {
        Self::added_by("lean-footprint_lander")
    }

    /// With the runtime's default features.
    pub fn by_default() -> Self {
        Self::added_by("footprint_lander")
    }

    /// With `convolution` too.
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
