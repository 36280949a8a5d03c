//! A Cortex-M0+ that we did not write: rp2040js, which counts cycles.

use std::process::Command;

use object::{Object, ObjectSymbol};
use policy_runtime::internal::{Frame, Receiver, Reply, Request};
use policy_toolchain::internal::PolicyFile;

use crate::{Workshop, built, chip, repository, succeed};

/// The cycles of a fixed-point `act` in the Cortex-M0's image, as a mean over the file's self-test vectors.
pub fn rp2040js_cycles(file: &PolicyFile) -> f64 {
    let workshop = Workshop::default();
    let mut flatten = Command::new("arm-none-eabi-objcopy");
    succeed(flatten.args(["-O", "binary"]).arg(built("firmware/cortex-m0.elf")).arg(workshop.path("flash")));
    let image = chip::image("cortex-m0", "");
    let slot = object::File::parse(&image[..]).unwrap().symbol_by_name("_policy_slot").unwrap().address();
    let mut flash = workshop.read("flash");
    flash.resize(slot as usize, 0);
    workshop.write("flash", [&flash, file.bytes()].concat());

    let vectors = file.model().test_vectors().count() as u32;
    let request = |vector| Frame::new(vector, &Request::Bench(vector)).bytes().to_vec();
    workshop.write("requests", (0..vectors).flat_map(request).collect::<Vec<_>>());
    let mut node = Command::new("node");
    node.arg(repository("tests/peers/rp2040js.cjs"))
        .args(["flash", "requests"].map(|name| workshop.path(name)));
    let replies = succeed(node.env("NODE_PATH", repository(".tools/rp2040js/node_modules"))).stdout;

    let mut receiver = Receiver::default();
    let cycles = |(_, reply)| match reply {
        Reply::Cost { fixed, .. } => u64::from(fixed),
        other => panic!("{other:?}"),
    };
    super::mean(replies.into_iter().filter_map(|byte| receiver.push(byte)).map(cycles))
}
