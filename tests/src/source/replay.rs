//! Makes the same calls on the runtime and on exported source, and compares all that each call changed.

use std::fmt::Write;

use policy_runtime::internal::{Model, Number, Quad};
use policy_runtime::{ActOptions, Error, Sampler};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::fixed_ranges;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Platform, STRICT, export};
use crate::support::random::edgy;
use crate::{Workshop, repository};

/// These flags and this seed are those of `tests/c/replay.c`.
const FIXED: u32 = 1;
const BYTES: u32 = 2;
const MASKED: u32 = 4;
const SAMPLED: u32 = 8;
const RESETS: u32 = 16;
const SEED: u64 = 0x0123_4567_89ab_cdef;

/// A policy's source with a script of calls, and what the runtime gives for them.
pub struct Replay {
    workshop: Workshop,
    expected: String,
}

/// The runtime's side of a replay.
struct Reference<'a> {
    model: Model<'a>,
    scratch: Vec<Quad>,
    sampler: Sampler,
    saturations: u32,
}

fn hash(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Reference<'_> {
    /// Returns the line that the C program prints for this call.
    fn act<N: Number>(&mut self, flags: u32, observation: &[N], mask: &[bool]) -> String {
        if flags & RESETS != 0 {
            self.scratch.fill(Quad::default());
            self.saturations = 0;
        }
        let options = if flags & MASKED == 0 { ActOptions::new() } else { ActOptions::new().mask(mask) };
        let options = if flags & SAMPLED == 0 { options } else { options.sample(&mut self.sampler) };
        let mut action = vec![N::Action::default(); self.model.outputs()];
        let (status, acted) = match self.model.act(observation, &mut action, &mut self.scratch, options) {
            Ok(clamped) => {
                self.saturations += clamped;
                (0, format!(" {:08x}", hash(bytemuck::cast_slice(&action))))
            }
            Err(Error::NotFinite(_)) => (1, String::new()),
            Err(Error::NothingAllowed) => (2, String::new()),
            Err(error) => panic!("{error}"),
        };
        format!(
            "{status} {:08x} {:08x}{acted}\n",
            self.saturations,
            hash(bytemuck::cast_slice(&self.scratch))
        )
    }
}

impl Replay {
    /// Draws calls through every entry, with masks, sampling, resets, values out of range, and errors.
    pub fn new(file: &PolicyFile, calls: usize, seed: u64) -> Self {
        let (workshop, model, mut rng) = (Workshop::default(), file.model(), Pcg64::seed_from_u64(seed));
        export(&workshop, file);
        let scratch = vec![Quad::default(); model.scratch_quads()];
        let mut reference = Reference { model, scratch, sampler: Sampler::new(SEED), saturations: 0 };
        let (ranges, fields) = (fixed_ranges(&model), file.spec().observations);
        let (mut script, mut expected) = (String::new(), String::new());
        for _ in 0..calls {
            let entry = [0, 0, FIXED, FIXED, BYTES][rng.random_range(0..5)];
            let options = [(MASKED, 0.4), (SAMPLED, 0.4), (RESETS, 0.05)];
            let flags = entry
                + options.iter().map(|&(flag, odds)| flag * u32::from(rng.random_bool(odds))).sum::<u32>();
            let wild = if rng.random_bool(0.3) { 0.2 } else { 0.0 };
            let value = |&[low, high]: &[i32; 2]| match rng.random_bool(wild) {
                true => edgy(&mut rng, i32::MIN, i32::MAX),
                false => edgy(&mut rng, low, high.max(low)),
            };
            let fixed: Vec<i32> = ranges.iter().map(value).collect();
            let allowed = if rng.random_bool(0.1) { 0.1 } else { 0.8 };
            let mask: Vec<bool> = (0..model.mask_length()).map(|_| rng.random_bool(allowed)).collect();
            let (words, line): (Vec<u32>, _) = match entry {
                FIXED => (bytemuck::cast_slice(&fixed).into(), reference.act(flags, &fixed, &mask)),
                BYTES => {
                    let bytes: Vec<u8> =
                        fixed.iter().map(|_| rng.random::<u8>() >> rng.random_range(0..8)).collect();
                    (bytes.iter().map(|&byte| byte.into()).collect(), reference.act(flags, &bytes, &mask))
                }
                _ => {
                    // Quarters of a step make ties, and values on either side of them.
                    let real = |(&value, field): (&i32, &simulator::Field)| {
                        (value as f32 + rng.random_range(-2..=2) as f32 / 4.0)
                            * f32::from_fixed(1, field.fraction_bits.into())
                    };
                    let mut floats: Vec<f32> = fixed.iter().zip(&fields).map(real).collect();
                    if rng.random_bool(0.3) {
                        let odd = [f32::NAN, f32::NEG_INFINITY, f32::MAX, f32::MIN, 1e-42, -0.0];
                        floats[rng.random_range(0..fixed.len())] = odd[rng.random_range(0..odd.len())];
                    }
                    (bytemuck::cast_slice(&floats).into(), reference.act(flags, &floats, &mask))
                }
            };
            let mask = mask.iter().filter(|_| flags & MASKED != 0).map(|&allowed| u32::from(allowed));
            [flags]
                .into_iter()
                .chain(words)
                .chain(mask)
                .for_each(|word| write!(script, "{word:#x},").unwrap());
            script.push('\n');
            expected += &line;
        }
        workshop.write("script.h", script);
        Self { workshop, expected }
    }

    /// Builds the source with these flags, and checks that it passes its self-test and does what the runtime does.
    #[track_caller]
    pub fn check(&self, platform: &Platform, flags: &str, case: &str) {
        let sources = [self.workshop.path("net/src/net.c"), repository("tests/c/replay.c")];
        let printed =
            platform.run(&platform.build(&self.workshop, &sources, &format!("-std=c99 {STRICT} {flags}")));
        let expected = format!("{} passed\n{}", platform.kernel, self.expected);
        let difference =
            printed.lines().zip(expected.lines()).enumerate().find(|(_, (found, wanted))| found != wanted);
        assert!(printed == expected, "{case} on {} with {flags}: {difference:?}", platform.name);
    }
}
