//! Measures what the toolchain predicts: the instructions and the cycles of one `act`.

mod detector;
mod float_loop;
mod probes;
mod rp2040js;
mod timing;
mod trace;

pub use detector::AnomalyDetector;
pub use float_loop::{dense_widths, float_loop_instructions};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::Chip;
pub use probes::{layered_probe, probe};
pub use rp2040js::rp2040js_cycles;
pub use trace::{Trace, traces};

use crate::chip::boot;
use crate::{Workshop, repository};

/// Loads a policy file from its bytes.
pub fn load(bytes: &[u8]) -> PolicyFile {
    let workshop = Workshop::default();
    workshop.write("net.policy", bytes);
    PolicyFile::read(workshop.path("net.policy")).unwrap()
}

/// Returns every policy in `models/`, named by its path there without the extension.
pub fn shipped() -> Vec<(String, PolicyFile)> {
    let folder = repository("models");
    let entries =
        [folder.clone(), folder.join("babyai")].into_iter().flat_map(|path| path.read_dir().unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "policy"));
    paths.sort();
    let name =
        |path: &std::path::Path| path.strip_prefix(&folder).unwrap().with_extension("").display().to_string();
    paths.iter().map(|path| (name(path), PolicyFile::read(path).unwrap())).collect()
}

fn mean(counts: impl Iterator<Item = u64>) -> f64 {
    let counts: Vec<u64> = counts.collect();
    counts.iter().sum::<u64>() as f64 / counts.len() as f64
}

/// Returns QEMU's count of the instructions in one `act`, averaged over the file's self-test vectors.
pub fn counted_instructions(chip: &Chip, file: &PolicyFile) -> f64 {
    let mut device = boot(chip.name, Some(file), &Chip::counting()).unwrap();
    let vectors = 0..file.model().test_vectors().count();
    mean(vectors.map(|vector| chip.instructions(device.ticks(vector).unwrap()[0]).into()))
}

/// Returns the cycles that Arm's tables give for the instructions that QEMU runs in one `act`, averaged over
/// the file's self-test vectors.
pub fn traced_cycles(chip: &Chip, file: &PolicyFile) -> f64 {
    mean(traces(chip, file).iter().map(|trace| trace.cycles(chip.timing.unwrap())))
}
