//! The firmware that emulated chips boot. It is a part of this crate, so that no installation can lack it.
//!
//! `cargo xtask firmware` builds the images again once their sources have changed, and a test fails until it has.

use crate::chip::Chip;

macro_rules! images {
    ($($core:literal),+) => {
        [$(($core, include_bytes!(concat!("../../images/", $core, ".elf")))),+]
    };
}

const IMAGES: &[(&str, &[u8])] =
    &images!("cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55", "riscv32");

pub(crate) fn built_in_image(chip: &Chip) -> &'static [u8] {
    IMAGES.iter().find(|(core, _)| *core == chip.name).expect("the tests run every core").1
}
