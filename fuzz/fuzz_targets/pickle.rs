//! Whatever a pickle holds, reading it and all that the importer asks of it must end without a panic.
//!
//! The reader's files are compiled in, as the rest of the toolchain would take many minutes to build with a sanitizer.

#![no_main]

#[path = "../../policy-toolchain/src/sb3/numpy.rs"]
mod numpy;
#[path = "../../policy-toolchain/src/sb3/pickle.rs"]
mod pickle;
#[path = "../../policy-toolchain/src/sb3/tensors.rs"]
mod tensors;

mod foreign {
    /// This is below the importer's limit, so that short inputs reach it.
    pub(crate) const MAX_IMAGE_VALUES: usize = 64;
}

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use pickle::Pickle;

/// A pickle may hold itself, so the walk over it stops after this many objects.
const MAX_VISITS: usize = 200;

fuzz_target!(|bytes: &[u8]| {
    if let Ok((tensors, storages)) = tensors::legacy(bytes) {
        for stored in tensors.values().flatten() {
            black_box(storages.get(&stored.storage).map(|span| stored.values(&bytes[span.clone()])));
        }
    }
    let Ok(pickle) = Pickle::read(bytes) else { return };
    for stored in tensors::tensors(&pickle).iter().flat_map(|tensors| tensors.values().flatten()) {
        black_box(stored.values(bytes));
    }
    let mut waiting = vec![pickle.root()];
    for _ in 0..MAX_VISITS {
        let Some(node) = waiting.pop() else { break };
        black_box((node.is_none(), node.class(), node.get("low").is_some(), node.entries().len()));
        black_box((numpy::number(node), numpy::array(node).map(|array| array.kind)));
        waiting.extend(node.items().into_iter().chain(node.state()));
        waiting.extend(node.call().into_iter().flat_map(|(_, arguments)| arguments));
    }
});
