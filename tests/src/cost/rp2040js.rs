//! Counts cycles on rp2040js, an independent emulator of the Cortex-M0+.

use std::process::Command;

use object::{Object, ObjectSymbol};
use policy_runtime::internal::{Frame, Request};
use policy_toolchain::PolicyFile;

use super::trace::TIMED;
use crate::{Workshop, built, chip, repository, succeed};

/// Returns the cycles of a fixed-point `act` in the Cortex-M0 firmware, averaged over the file's self-test vectors.
pub fn rp2040js_cycles(file: &PolicyFile) -> f64 {
    let workshop = Workshop::default();
    let mut flatten = Command::new("arm-none-eabi-objcopy");
    succeed(flatten.args(["-O", "binary"]).arg(built("firmware/cortex-m0.elf")).arg(workshop.path("flash")));
    let image = chip::image("cortex-m0", "");
    let image = object::File::parse(&image[..]).unwrap();
    let slot = image.symbol_by_name("_policy_slot").unwrap().address();
    let mut flash = workshop.read("flash");
    flash.resize(slot as usize, 0);
    workshop.write("flash", [&flash, file.bytes()].concat());

    let vectors = file.model().test_vectors().count() as u32;
    let request = |vector| Frame::new(vector, &Request::Bench(vector)).bytes().to_vec();
    workshop.write("requests", (0..vectors).flat_map(request).collect::<Vec<_>>());
    let mut node = Command::new("node");
    node.arg(repository("tests/peers/rp2040js.cjs"))
        .args(["flash", "requests"].map(|name| workshop.path(name)));
    // The lowest bit of a function's address says only that it is Thumb code.
    let timed = image.symbols().filter(|symbol| symbol.name().unwrap().contains(TIMED));
    node.args(timed.map(|symbol| (symbol.address() & !1).to_string()));
    let printed = succeed(node.env("NODE_PATH", repository(".tools/rp2040js/node_modules"))).stdout;
    let calls: Vec<u64> = serde_json::from_slice(&printed).unwrap();
    // Each vector is timed through the fixed-point entry, and then through `f32`.
    assert_eq!(calls.len(), 2 * vectors as usize);
    super::mean(calls.into_iter().step_by(2))
}
