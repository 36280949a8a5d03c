//! Steps the copies of a native environment in the lanes of SIMD vectors.
//!
//! Each copy stays an [`Env`](crate::Env) of its own, so that every wrapper applies to it. A batch first hands every
//! copy its action, and the first copy that is then asked for its step advances them all.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pulp::{Arch, Scalar, Simd, WithSimd};

use crate::real::Real;

/// A copy may have at most this many floats.
const MAX_VALUES: usize = 128;

/// The physics of an environment whose state, constants and results are all floats.
pub(super) trait Kernel: 'static {
    /// A copy has this many floats. The first hold its action.
    const VALUES: usize;

    /// Takes one step. It must be inlined, with all that it calls, or it loses the instruction set.
    fn advance<S: Simd>(values: &mut Values<S>);
}

/// The place of `N` neighbouring values among a copy's.
#[derive(Clone, Copy)]
pub(super) struct Slot<const N: usize>(usize);

impl<const N: usize> Slot<N> {
    pub(super) const FIRST: Self = Self(0);

    /// Returns the slot that follows this one.
    pub(super) const fn then<const M: usize>(self) -> Slot<M> {
        Slot(self.end())
    }

    /// Returns a slot that starts where this one does.
    pub(super) const fn resized<const M: usize>(self) -> Slot<M> {
        Slot(self.0)
    }

    pub(super) const fn end(self) -> usize {
        self.0 + N
    }
}

/// The values of the copies that step together.
pub(super) struct Values<'a, S: Simd> {
    simd: S,
    vectors: &'a mut [S::f32s],
}

impl<S: Simd> Values<'_, S> {
    #[inline(always)]
    pub(super) fn get<const N: usize>(&self, slot: Slot<N>) -> [Real<S>; N] {
        let mut reals = [Real { simd: self.simd, lanes: self.vectors[slot.0] }; N];
        for (real, &lanes) in reals.iter_mut().zip(&self.vectors[slot.0..slot.end()]) {
            real.lanes = lanes;
        }
        reals
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, slot: Slot<N>, reals: [Real<S>; N]) {
        for (lanes, real) in self.vectors[slot.0..slot.end()].iter_mut().zip(reals) {
            *lanes = real.lanes;
        }
    }
}

/// The copies that share one vector. Each mask has a bit for each lane.
struct Block {
    arch: Arch,
    /// The first value of every lane, then the second, and so on.
    floats: Vec<f32>,
    width: usize,
    occupied: u32,
    has_action: u32,
    /// These lanes have stepped, and their copies have yet to read the result.
    has_result: u32,
}

/// One copy's place in a block. A clone has the same place.
#[derive(Clone)]
pub(super) struct Lane {
    block: Arc<Mutex<Block>>,
    index: usize,
}

/// A lane's values, while its block is locked.
pub(super) struct Own<'a> {
    block: MutexGuard<'a, Block>,
    index: usize,
}

impl Lane {
    /// Returns a lane for each of `count` copies, in as few blocks as the instruction set allows.
    pub(super) fn for_copies<K: Kernel>(count: usize, arch: Arch) -> Vec<Self> {
        let arch = if count == 1 { Arch::Scalar } else { arch };
        let width = arch.dispatch(Width);
        let block = |first: usize| {
            let copies = width.min(count - first);
            let block = Arc::new(Mutex::new(Block {
                arch,
                floats: vec![0.0; K::VALUES * width],
                width,
                occupied: (1 << copies) - 1,
                has_action: 0,
                has_result: 0,
            }));
            (0..copies).map(move |index| Self { block: block.clone(), index })
        };
        (0..count).step_by(width).flat_map(block).collect()
    }

    #[inline]
    pub(super) fn lock(&self) -> Own<'_> {
        Own { block: self.block.lock().unwrap_or_else(PoisonError::into_inner), index: self.index }
    }

    /// Returns the values for an episode's start to write. Any step that was under way is dropped.
    pub(super) fn restart(&self) -> Own<'_> {
        let mut own = self.lock();
        own.block.has_action &= !(1 << self.index);
        own.block.has_result &= !(1 << self.index);
        own
    }

    /// Hands over the action of the next [`Self::step`].
    #[inline]
    pub(super) fn step_async<const N: usize>(&self, action: [f32; N]) {
        let mut own = self.lock();
        own.set(Slot::FIRST, action);
        own.block.has_action |= 1 << self.index;
    }

    /// Returns the values after a step, which has already been taken if another copy of the block asked first.
    #[inline]
    pub(super) fn step<K: Kernel, const N: usize>(&self, action: [f32; N]) -> Own<'_> {
        let bit = 1 << self.index;
        let mut own = self.lock();
        if own.block.has_result & bit == 0 {
            own.set(Slot::FIRST, action);
            let block = &mut *own.block;
            if block.has_action | bit == block.occupied {
                block.arch.dispatch(Advance(&mut block.floats, PhantomData::<K>));
                (block.has_action, block.has_result) = (0, block.occupied);
            } else {
                block.has_action &= !bit;
                own.alone::<K>(K::advance);
            }
        }
        own.block.has_result &= !bit;
        own
    }
}

impl Own<'_> {
    #[inline]
    pub(super) fn get<const N: usize>(&self, slot: Slot<N>) -> [f32; N] {
        let Block { floats, width, .. } = &*self.block;
        std::array::from_fn(|offset| floats[(slot.0 + offset).wrapping_mul(*width).wrapping_add(self.index)])
    }

    #[inline]
    pub(super) fn set<const N: usize>(&mut self, slot: Slot<N>, values: [f32; N]) {
        let Block { floats, width, .. } = &mut *self.block;
        for (offset, value) in values.into_iter().enumerate() {
            floats[(slot.0 + offset) * *width + self.index] = value;
        }
    }

    /// Runs a piece of physics on this lane, and leaves the others as they are.
    pub(super) fn alone<K: Kernel>(&mut self, work: impl FnOnce(&mut Values<Scalar>)) {
        let Block { floats, width, .. } = &mut *self.block;
        let own = &mut [0.0; MAX_VALUES][..K::VALUES];
        own.iter_mut()
            .zip(floats[self.index..].iter().step_by(*width))
            .for_each(|(value, stored)| *value = *stored);
        work(&mut Values { simd: Scalar, vectors: own });
        floats[self.index..].iter_mut().step_by(*width).zip(own).for_each(|(stored, value)| *stored = *value);
    }
}

struct Width;

impl WithSimd for Width {
    type Output = usize;

    fn with_simd<S: Simd>(self, _: S) -> usize {
        S::F32_LANES
    }
}

struct Advance<'a, K>(&'a mut [f32], PhantomData<K>);

impl<K: Kernel> WithSimd for Advance<'_, K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        K::advance(&mut Values { simd, vectors: &mut S::as_mut_simd_f32s(self.0).0[..K::VALUES] });
    }
}
