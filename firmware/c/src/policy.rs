//! Loading and acting.

use core::mem::MaybeUninit;

use policy_runtime::internal::{Model, Number, Quad};
use policy_runtime::{ActOptions, Error, Sampler};

use crate::status::Status;
use crate::{Opaque, slice, slice_mut};

const _: () = assert!(Opaque::<Policy>::fits(32) && size_of::<Sampler>() == 8);

pub struct Policy {
    pub(crate) model: Model<'static>,
    pub(crate) memory: Memory,
    saturations: u32,
}

/// The caller's memory: room for the self-test's action, and then the scratch.
pub(crate) struct Memory {
    action: &'static mut [i32],
    pub scratch: &'static mut [Quad],
}

impl Memory {
    pub(crate) fn bytes(outputs: usize, scratch_quads: usize) -> usize {
        outputs * size_of::<i32>() + scratch_quads * size_of::<Quad>()
    }

    pub(crate) unsafe fn new(start: *mut i32, bytes: usize, outputs: usize) -> Result<Self, Status> {
        if !start.is_aligned() {
            return Err(Status::Misaligned);
        }
        // SAFETY: the header's rules, and the pointer is aligned.
        let words = unsafe { slice_mut(start, bytes / 4) };
        let (action, rest) = words.split_at_mut_checked(outputs).ok_or(Status::NeedsMemory)?;
        Ok(Self { action, scratch: bytemuck::must_cast_slice_mut(rest.as_chunks_mut::<2>().0) })
    }

    pub(crate) fn self_test(&mut self, model: &Model) -> Result<(), Error> {
        model.self_test(self.action, self.scratch)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_load(
    policy: &mut MaybeUninit<Opaque<Policy>>,
    file: *const u8,
    file_bytes: usize,
    memory: *mut i32,
    memory_bytes: usize,
) -> Status {
    let policy = policy.write(Opaque::EMPTY);
    let load = || -> Result<_, Status> {
        // SAFETY: the header's rules.
        let model = Model::load(unsafe { slice(file, file_bytes) })?;
        // SAFETY: the header's rules.
        let memory = unsafe { Memory::new(memory, memory_bytes, model.outputs()) }?;
        model.fits(model.inputs(), model.outputs(), memory.scratch.len())?;
        memory.scratch.fill(Quad::default());
        Ok(Policy { model, memory, saturations: 0 })
    };
    load().map(|loaded| policy.fill(loaded)).err().unwrap_or(Status::Ok)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_memory_needed(file: *const u8, file_bytes: usize) -> usize {
    // SAFETY: the header's rules.
    let model = Model::load(unsafe { slice(file, file_bytes) });
    model.map_or(0, |model| Memory::bytes(model.outputs(), model.scratch_quads()))
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_self_test(policy: &mut Opaque<Policy>) -> Status {
    policy.with(|policy| Ok(policy.memory.self_test(&policy.model)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act(
    policy: &mut Opaque<Policy>,
    observation: *const f32,
    inputs: usize,
    action: *mut f32,
    outputs: usize,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { act(policy, slice(observation, inputs), slice_mut(action, outputs), ActOptions::new()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act_fixed(
    policy: &mut Opaque<Policy>,
    observation: *const i32,
    inputs: usize,
    action: *mut i32,
    outputs: usize,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { act(policy, slice(observation, inputs), slice_mut(action, outputs), ActOptions::new()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act_with(
    policy: &mut Opaque<Policy>,
    observation: *const f32,
    inputs: usize,
    action: *mut f32,
    outputs: usize,
    allowed: *const bool,
    choices: usize,
    sampler: Option<&mut Sampler>,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        act(
            policy,
            slice(observation, inputs),
            slice_mut(action, outputs),
            options(allowed, choices, sampler),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act_fixed_with(
    policy: &mut Opaque<Policy>,
    observation: *const i32,
    inputs: usize,
    action: *mut i32,
    outputs: usize,
    allowed: *const bool,
    choices: usize,
    sampler: Option<&mut Sampler>,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        act(
            policy,
            slice(observation, inputs),
            slice_mut(action, outputs),
            options(allowed, choices, sampler),
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act_bytes(
    policy: &mut Opaque<Policy>,
    observation: *const u8,
    inputs: usize,
    action: *mut i32,
    outputs: usize,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { act(policy, slice(observation, inputs), slice_mut(action, outputs), ActOptions::new()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn policy_act_bytes_with(
    policy: &mut Opaque<Policy>,
    observation: *const u8,
    inputs: usize,
    action: *mut i32,
    outputs: usize,
    allowed: *const bool,
    choices: usize,
    sampler: Option<&mut Sampler>,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        act(
            policy,
            slice(observation, inputs),
            slice_mut(action, outputs),
            options(allowed, choices, sampler),
        )
    }
}

#[inline(always)]
fn act<N: Number>(
    policy: &mut Opaque<Policy>,
    observation: &[N],
    action: &mut [N::Action],
    options: ActOptions,
) -> Status {
    policy.with(|policy| {
        let saturated = policy.model.act(observation, action, policy.memory.scratch, options)?;
        policy.saturations = policy.saturations.saturating_add(saturated);
        Ok(())
    })
}

unsafe fn options(allowed: *const bool, choices: usize, sampler: Option<&mut Sampler>) -> ActOptions<'_> {
    let options = sampler.map_or_else(ActOptions::new, |sampler| ActOptions::new().sample(sampler));
    // SAFETY: the header's rules.
    if allowed.is_null() { options } else { options.mask(unsafe { slice(allowed, choices) }) }
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_sampler_seed(sampler: &mut MaybeUninit<Sampler>, seed: u64) {
    sampler.write(Sampler::new(seed));
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_reset(policy: &mut Opaque<Policy>) {
    policy.with(|policy| {
        policy.memory.scratch.fill(Quad::default());
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_saturations(policy: &Opaque<Policy>) -> u32 {
    policy.get().map_or(0, |policy| policy.saturations)
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_fingerprint(policy: &Opaque<Policy>) -> u32 {
    policy.get().map_or(0, |policy| policy.model.interface.fingerprint())
}

#[unsafe(no_mangle)]
pub extern "C" fn policy_crc(policy: &Opaque<Policy>) -> u32 {
    policy.get().map_or(0, |policy| policy.model.crc)
}
