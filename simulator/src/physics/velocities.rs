//! The passes of sequential impulses that find a step's velocities.
//!
//! On the ground they are most of a step's time, and that time is all latency, as each impulse waits for the one before.
//! So the worlds of one batch make their passes together, each in a SIMD lane, in about the time of one.

use std::sync::{Arc, Mutex, PoisonError};

use pulp::{Arch, Simd, WithSimd};

use super::HINGES;
use super::body::Motion;
use super::contact::ContactSolver;
use super::hinge::{HingeSolver, Impulses};
use super::lanewise::{extract, gather};
use crate::real::{Number, Real};

/// A pass that adds less impulse than this, in newton-seconds, ends the solve early.
pub(super) const SETTLED_IMPULSE: f32 = 1e-6;
/// This many worlds share a [`Queue`], which fills the widest vector.
const QUEUE_LENGTH: usize = 16;

/// All that the passes read and change. The first hinge joins the first body to the last, and the second to the one before.
#[derive(Default)]
pub(super) struct Problem<T = f32> {
    pub motions: [Motion<T>; HINGES + 1],
    pub hinges: [HingeSolver<T>; HINGES],
    /// Each body's contacts.
    pub contacts: [Vec<ContactSolver<T>>; HINGES + 1],
    /// The passes that may still be made.
    pub passes: usize,
}

impl<T: Number> Problem<T> {
    /// Makes one pass. Returns the impulses that each hinge added, and the size of all that were added.
    #[inline(always)]
    fn pass(&mut self) -> ([Impulses<T>; HINGES], T) {
        let [hub, near, far] = &mut self.motions;
        let added = [self.hinges[0].solve(hub, far), self.hinges[1].solve(hub, near)];
        let mut in_hinges = hub.inverse_mass.splat(0.0);
        let mut in_contacts = in_hinges;
        for impulse in added.as_flattened() {
            in_hinges = in_hinges + impulse.abs();
        }
        for (motion, contacts) in self.motions.iter_mut().zip(&mut self.contacts).rev() {
            for contact in contacts {
                in_contacts = in_contacts + contact.solve(motion);
            }
        }
        (added, in_hinges + in_contacts)
    }
}

impl Problem {
    /// Makes the passes alone. Unless the bodies have settled, it returns the hinges' impulses in the last.
    pub(super) fn solve(&mut self) -> Option<[Impulses; HINGES]> {
        let mut unsettled = None;
        for _ in 0..std::mem::take(&mut self.passes) {
            let (added, size) = self.pass();
            if size < SETTLED_IMPULSE {
                return None;
            }
            unsettled = Some(added);
        }
        unsettled
    }
}

/// Solves problems side by side, with the bits that each would get alone.
struct Together<'a, 'b>(&'a mut [&'b mut Problem]);

impl WithSimd for Together<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for problems in self.0.chunks_mut(S::F32_LANES) {
            match problems {
                [alone] => drop(alone.solve()),
                _ => solve_in_lanes(simd, problems),
            }
        }
    }
}

#[inline(always)]
fn solve_in_lanes<S: Simd>(simd: S, problems: &mut [&mut Problem]) {
    // A contact of zeros stands in for one that a lane lacks, and adds no impulse.
    let contacts_of = |body: usize| {
        let count = problems.iter().map(|problem| problem.contacts[body].len()).max().unwrap_or(0);
        let each = |index| {
            problems.iter().map(move |own| own.contacts[body].get(index).copied().unwrap_or_default())
        };
        (0..count).map(|index| gather(simd, each(index))).collect()
    };
    let mut all = Problem::<Real<S>> {
        motions: std::array::from_fn(|body| gather(simd, problems.iter().map(|own| own.motions[body]))),
        hinges: std::array::from_fn(|hinge| gather(simd, problems.iter().map(|own| own.hinges[hinge]))),
        contacts: std::array::from_fn(contacts_of),
        passes: 0,
    };
    while let Some(limit) = problems.iter().map(|own| own.passes).filter(|&passes| passes > 0).min() {
        // A lane that has finished goes on with the others, and can no longer stop them.
        let thresholds =
            gather(simd, problems.iter().map(|own| if own.passes > 0 { SETTLED_IMPULSE } else { 0.0 }));
        let mut made = 0;
        let sizes = loop {
            let (_, sizes) = all.pass();
            made += 1;
            if made == limit || sizes.any_below(thresholds) {
                break sizes;
            }
        };
        for (lane, own) in problems.iter_mut().enumerate().filter(|(_, own)| own.passes > 0) {
            own.passes = if sizes.lane(lane) < SETTLED_IMPULSE { 0 } else { own.passes - made };
            if own.passes == 0 {
                own.motions = all.motions.map(|motion| extract(motion, lane));
                own.hinges = all.hinges.map(|hinge| extract(hinge, lane));
                for (own, all) in own.contacts.iter_mut().zip(&all.contacts) {
                    own.iter_mut().zip(all).for_each(|(own, &contact)| *own = extract(contact, lane));
                }
            }
        }
    }
}

/// A world's place among those that solve together. A clone has the same place.
#[derive(Clone)]
pub(crate) struct Queue {
    arch: Arch,
    problems: Arc<Mutex<Vec<Problem>>>,
    place: usize,
}

impl Queue {
    /// Returns a place for each of `count` worlds.
    pub(crate) fn for_copies(count: usize, arch: Arch) -> Vec<Self> {
        let places = |first: usize| {
            let length = QUEUE_LENGTH.min(count - first);
            let problems = Arc::new(Mutex::new((0..length).map(|_| Problem::default()).collect()));
            (0..length).map(move |place| Self { arch, problems: problems.clone(), place })
        };
        (0..count).step_by(QUEUE_LENGTH).flat_map(places).collect()
    }

    /// Takes the problem until [`Self::collect`], and leaves spare buffers in its place.
    pub(super) fn submit(&self, problem: &mut Problem) {
        std::mem::swap(
            &mut self.problems.lock().unwrap_or_else(PoisonError::into_inner)[self.place],
            problem,
        );
    }

    /// Gives the problem back, solved. The first world that asks solves all that are waiting.
    pub(super) fn collect(&self, problem: &mut Problem) {
        let mut problems = self.problems.lock().unwrap_or_else(PoisonError::into_inner);
        if problems[self.place].passes > 0 {
            let mut waiting: Vec<_> = problems.iter_mut().filter(|problem| problem.passes > 0).collect();
            self.arch.dispatch(Together(&mut waiting));
        }
        problem.passes = 0;
        std::mem::swap(&mut problems[self.place], problem);
    }
}
