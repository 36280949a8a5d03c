//! One step of the whole assembly: collide, solve, move, and catch what moved into the ground.

use super::body::Body;
use super::collide::{Segment, collide};
use super::contact::Contact;
use super::hinge::Hinge;
use super::impact::time_of_impact;
use super::leap::leap;
use super::math::Vec2;
use super::velocities::{Problem, Queue, SETTLED_IMPULSE};
use super::{HINGES, LINEAR_SLOP, SKIN};

// Gymnasium's iteration counts. Light legs under a heavy hull converge slowly, so they shape the task.
const VELOCITY_PASSES: usize = 180;
const POSITION_PASSES: usize = 60;
/// By this pass the easy steps have settled, and the others know which limits hold.
const LEAP_AFTER: usize = 6;
const POSITION_RATE: f32 = 0.2;

const IMPACT_POSITION_PASSES: usize = 20;
const IMPACT_POSITION_RATE: f32 = 0.75;
const MAX_IMPACTS_PER_STEP: usize = 9;

const STILL_SPEED: f32 = 0.01;
const STILL_SPIN: f32 = 2f32.to_radians();
const SECONDS_TO_SLEEP: f32 = 0.5;

/// A change in whether a body touches one stretch of ground.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Touch {
    Began,
    Ended,
}

/// A function that is told of each [`Touch`], with the body's index.
pub(crate) type Listener<'a> = dyn FnMut(usize, Touch) + 'a;

pub(crate) struct World {
    pub bodies: Vec<Body>,
    hinges: [Hinge; HINGES],
    gravity: Vec2,
    ground: Vec<Segment>,
    ground_friction: f32,
    contacts: Vec<Contact>,
    seconds_still: f32,
    asleep: bool,
    problem: Problem,
    /// Whether the step that has begun has left its problem in a queue.
    is_queued: bool,
}

impl World {
    /// Builds a world whose `terrain` is the ground's outline from left to right.
    pub(crate) fn new(
        gravity: Vec2,
        terrain: &[Vec2],
        ground_friction: f32,
        bodies: Vec<Body>,
        hinges: [Hinge; HINGES],
    ) -> Self {
        assert_eq!(hinges.each_ref().map(Hinge::bodies), [[0, 2], [0, 1]], "a `Problem` has this shape");
        let ground = terrain.array_windows().copied().collect();
        Self {
            bodies,
            hinges,
            gravity,
            ground,
            ground_friction,
            contacts: Vec::new(),
            seconds_still: 0.0,
            asleep: false,
            problem: Problem::default(),
            is_queued: false,
        }
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.asleep
    }

    /// Starts a step. If its velocities need many passes, they wait in the queue for those of other worlds.
    pub(crate) fn begin_step(&mut self, seconds: f32, queue: &Queue, listener: &mut Listener) {
        // Box2D comes to solve the last body's contacts first, and a body's newest contact first.
        for body in (0..self.bodies.len()).rev() {
            self.update_contacts(body, listener);
        }
        self.contacts.sort_by_key(|contact| std::cmp::Reverse(contact.body));
        self.is_queued = !self.solve_easy_velocities(seconds);
        if self.is_queued {
            queue.submit(&mut self.problem);
        }
    }

    pub(crate) fn finish_step(&mut self, seconds: f32, queue: &Queue, listener: &mut Listener) {
        if self.is_queued {
            queue.collect(&mut self.problem);
            self.take_solution();
        }
        self.bodies.iter_mut().for_each(|body| body.drift(seconds));
        let in_place = self.solve_positions();
        self.update_sleep(seconds, in_place);
        if !self.asleep {
            for body in 0..self.bodies.len() {
                self.resolve_impacts(body, seconds, listener);
            }
        }
    }

    /// Box2D visits its newest pairs first, so a foot that slides on to the next stretch of ground
    /// is heard to begin that touch before it ends the last.
    fn update_contacts(&mut self, body: usize, listener: &mut Listener) {
        let mut ended = 0;
        for segment in 0..self.ground.len() {
            self.update_contact(body, segment, &mut |body, touch| match touch {
                Touch::Began => listener(body, touch),
                Touch::Ended => ended += 1,
            });
        }
        (0..ended).for_each(|_| listener(body, Touch::Ended));
    }

    /// Returns whether the two touch.
    fn update_contact(&mut self, index: usize, segment: usize, listener: &mut Listener) -> bool {
        let body = &self.bodies[index];
        let ground = self.ground[segment];
        let manifold =
            within(body.pose.centre, body.reach + SKIN, ground).then(|| collide(body, ground)).flatten();
        let known =
            self.contacts.iter().position(|contact| (contact.body, contact.segment) == (index, segment));
        match (known, manifold) {
            (Some(known), Some(manifold)) => self.contacts[known].renew(manifold),
            (None, Some(manifold)) => {
                let friction = (body.friction * self.ground_friction).sqrt();
                self.contacts.insert(0, Contact::new(index, segment, manifold, friction));
                listener(index, Touch::Began);
            }
            (Some(known), None) => {
                self.contacts.remove(known);
                listener(index, Touch::Ended);
            }
            (None, None) => {}
        }
        manifold.is_some()
    }

    /// Returns whether it has found the velocities. If not, `problem` holds the work that is left.
    fn solve_easy_velocities(&mut self, seconds: f32) -> bool {
        let Self { bodies, hinges, contacts, .. } = self;
        for body in bodies.iter_mut() {
            let force = std::mem::take(&mut body.force);
            body.velocity.linear += (self.gravity + force * body.inverse_mass) * seconds;
        }
        contacts.iter_mut().for_each(|contact| contact.warm_start(&mut bodies[contact.body]));
        hinges.iter_mut().for_each(|hinge| hinge.warm_start(bodies, seconds));
        if !contacts.is_empty() {
            self.pose_problem(VELOCITY_PASSES);
            return false;
        }
        self.pose_problem(LEAP_AFTER);
        let unsettled = self.problem.solve();
        self.take_solution();
        self.problem.passes = VELOCITY_PASSES - LEAP_AFTER;
        unsettled.is_none_or(|added| {
            leap(&mut self.hinges, &mut self.bodies, bytemuck::must_cast(added), self.problem.passes)
        })
    }

    fn pose_problem(&mut self, passes: usize) {
        let problem = &mut self.problem;
        problem.motions = std::array::from_fn(|index| self.bodies[index].motion());
        problem.hinges = self.hinges.each_ref().map(|hinge| hinge.solver);
        problem.contacts.iter_mut().for_each(Vec::clear);
        self.contacts.iter().for_each(|contact| problem.contacts[contact.body].push(contact.solver));
        problem.passes = passes;
    }

    fn take_solution(&mut self) {
        let Problem { motions, hinges, contacts, .. } = &self.problem;
        self.bodies.iter_mut().zip(motions).for_each(|(body, motion)| body.velocity = motion.velocity);
        self.hinges.iter_mut().zip(hinges).for_each(|(hinge, solver)| hinge.solver = *solver);
        // The world's contacts are sorted from the last body to the first.
        let solved = contacts.iter().rev().flatten();
        self.contacts.iter_mut().zip(solved).for_each(|(contact, solver)| contact.solver = *solver);
    }

    /// Returns whether every contact and joint came within tolerance.
    fn solve_positions(&mut self) -> bool {
        let Self { bodies, hinges, contacts, .. } = self;
        (0..POSITION_PASSES).any(|_| {
            let overlaps = contacts.iter().map(|c| c.solve_position(&mut bodies[c.body], POSITION_RATE));
            let mut in_place = overlaps.fold(0.0, f32::max) <= 3.0 * LINEAR_SLOP;
            for hinge in hinges.iter() {
                in_place &= hinge.solve_position(bodies);
            }
            in_place
        })
    }

    fn update_sleep(&mut self, seconds: f32, in_place: bool) {
        let still = |body: &Body| {
            body.velocity.linear.length() <= STILL_SPEED && body.velocity.angular.abs() <= STILL_SPIN
        };
        self.seconds_still = if self.bodies.iter().all(still) { self.seconds_still + seconds } else { 0.0 };
        self.asleep = in_place && self.seconds_still >= SECONDS_TO_SLEEP;
        if self.asleep {
            self.bodies.iter_mut().for_each(|body| body.velocity = Default::default());
        }
    }

    /// Takes a body back to where it met the ground, stops it there, and plays out the rest of the
    /// step. Its joints are ignored meanwhile, and mended by the next step.
    fn resolve_impacts(&mut self, index: usize, mut seconds: f32, listener: &mut Listener) {
        let mut grazed = Vec::new();
        for _ in 0..MAX_IMPACTS_PER_STEP {
            let Some((time, segment)) = self.first_impact(index, &grazed) else { return };
            let body = &mut self.bodies[index];
            let end = body.pose;
            body.pose = body.previous.towards(end, time);
            if !self.update_contact(index, segment, listener) {
                self.bodies[index].pose = end;
                grazed.push(segment);
                continue;
            }
            self.update_contacts(index, listener);
            seconds *= 1.0 - time;
            let mut contacts: Vec<_> =
                self.contacts.iter().filter(|c| c.body == index).map(Contact::cold).collect();
            contacts.sort_by_key(|contact| contact.segment != segment);
            rebound(&mut self.bodies[index], &mut contacts, seconds);
        }
    }

    fn first_impact(&self, index: usize, ignored: &[usize]) -> Option<(f32, usize)> {
        let body = &self.bodies[index];
        let swept = body.reach + SKIN + (body.pose.centre - body.previous.centre).length();
        let near = self.ground.iter().enumerate().filter(|&(segment, &ground)| {
            within(body.pose.centre, swept, ground) && !ignored.contains(&segment)
        });
        near.filter_map(|(segment, &ground)| Some((time_of_impact(body, ground)?, segment)))
            .min_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Solves one body against the ground alone, and moves it on for `seconds`.
fn rebound(body: &mut Body, contacts: &mut [Contact], seconds: f32) {
    for _ in 0..IMPACT_POSITION_PASSES {
        let overlaps = contacts.iter().map(|contact| contact.solve_position(body, IMPACT_POSITION_RATE));
        if overlaps.fold(0.0, f32::max) <= 1.5 * LINEAR_SLOP {
            break;
        }
    }
    contacts.iter_mut().for_each(|contact| contact.warm_start(body));
    let mut motion = body.motion();
    for _ in 0..VELOCITY_PASSES {
        if contacts.iter_mut().map(|contact| contact.solver.solve(&mut motion)).sum::<f32>() < SETTLED_IMPULSE
        {
            break;
        }
    }
    body.velocity = motion.velocity;
    body.drift(seconds);
}

/// Returns whether a square of half-width `radius` about `centre` meets the segment's bounding box.
fn within(centre: Vec2, radius: f32, [left, right]: Segment) -> bool {
    centre.y - radius <= left.y.max(right.y)
        && centre.y + radius >= left.y.min(right.y)
        && centre.x + radius >= left.x
        && centre.x - radius <= right.x
}
