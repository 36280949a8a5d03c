//! Works out, from the shape and the bounds of an agent's observation space, how its frames were stacked.

use anyhow::{Result, bail, ensure};
use simulator::Field;

use super::Agent;
use super::spaces::{Kind, Part, named, width};
use crate::foreign::{Frame, HistoryOptions, Network, listed, sources};

#[derive(Clone, Copy, PartialEq)]
enum Stacker {
    /// `VecFrameStack` joins each key's frames along their last axis, and pads with zeros.
    LastAxis,
    /// `VecFrameStack` does so along the first axis with `channels_order="first"`.
    FirstAxis,
    /// A wrapper such as `FrameStackObservation` puts each whole frame after the one before.
    Wrapper,
}

/// A part of the space, without any actions at its end.
struct Stack<'a> {
    part: &'a Part,
    fields: &'a [Field],
    frames: usize,
}

/// One way in which a part may have been stacked.
struct Reading {
    /// How many of a frame's fields lie together.
    term: usize,
    /// The fields of one frame.
    fields: Vec<Field>,
}

impl Agent {
    /// Returns one frame of the observation, whose history fills the network's first `inputs`. `is_vec_stack` says that
    /// `VecFrameStack` is already known to have made it.
    pub(crate) fn frame(
        &self,
        network: &Network,
        inputs: usize,
        history: &HistoryOptions,
        is_vec_stack: bool,
    ) -> Result<Frame> {
        let frames = history.observations;
        if network.image().is_some() {
            ensure!(
                frames == 1 || history.pads_with_zeros.is_some(),
                "the file does not show what stood for the frames from before an episode: pass --history-padding zeros \
         for VecFrameStack, or --history-padding first for FrameStackObservation"
            );
            let bounded = |(mut pixel, own): (Field, &Field)| {
                pixel.domain = own.domain;
                pixel
            };
            let fields = network
                .fields(inputs / frames)
                .into_iter()
                .zip(&self.observations[0].fields)
                .map(bounded)
                .collect();
            return Ok(Frame {
                fields,
                places: Vec::new(),
                terms: vec![inputs / frames],
                pads_with_zeros: history.pads_with_zeros == Some(true),
            });
        }
        let stacks = self.stacks(inputs, frames)?;
        let read =
            |stacker| Some((stacker, stacks.iter().map(|stack| stack.read(stacker)).collect::<Option<_>>()?));
        let mut readings: Vec<(Stacker, Vec<Reading>)> =
            [Stacker::LastAxis, Stacker::FirstAxis, Stacker::Wrapper].into_iter().filter_map(read).collect();
        readings.retain(|(stacker, _)| match stacker {
            Stacker::Wrapper => !is_vec_stack,
            Stacker::LastAxis | Stacker::FirstAxis => frames > 1,
        });
        let is_only_vec = |readings: &[(Stacker, _)]| {
            is_vec_stack
                || (!readings.is_empty() && readings.iter().all(|(stacker, _)| *stacker != Stacker::Wrapper))
        };
        if frames > 1 && history.pads_with_zeros == Some(false) {
            ensure!(
                !is_only_vec(&readings),
                "it learned behind VecFrameStack, which pads with zeros: leave --history-padding out"
            );
            readings.retain(|(stacker, _)| *stacker == Stacker::Wrapper);
        }
        if let Some(given) = history.terms {
            readings.retain(|(_, parts)| terms(parts) == given);
        }
        let is_vec = is_only_vec(&readings);
        ensure!(
            is_vec
                || history.pads_with_zeros.is_some()
                || readings.iter().all(|(stacker, _)| *stacker == Stacker::Wrapper),
            "the file does not show what stood for the frames from before an episode: pass --history-padding zeros \
             for VecFrameStack, or --history-padding first for FrameStackObservation"
        );
        let pads_with_zeros = history.pads_with_zeros.unwrap_or(is_vec);
        let Some((_, first)) = readings.first() else {
            return frame_by_terms(&stacks, history, pads_with_zeros);
        };
        if let Some((_, other)) = readings.iter().find(|(_, other)| terms(other) != terms(first)) {
            bail!(
                "its observation space does not show along which axis the frames were stacked: pass --history-terms {} \
                 for the last axis, which VecFrameStack takes by default, or --history-terms {} for the first",
                listed(&terms(first)),
                listed(&terms(other))
            );
        }
        let mut fields = Vec::new();
        let mut places = Vec::new();
        let mut start = 0;
        for (index, stack) in stacks.iter().enumerate() {
            // Where the bounds fit several stackers, they are taken wide enough for all.
            let own = (0..first[index].fields.len())
                .map(|field| hull(readings.iter().map(|(_, parts)| &parts[index].fields[field])));
            fields.extend(named(own.collect(), stack.part.key.as_deref(), "observation"));
            let latest = |field| start + stack.place(first[index].term, field, frames - 1);
            places.extend((0..first[index].fields.len()).map(latest));
            start += stack.part.fields.len();
        }
        Ok(Frame { fields, places, terms: terms(first), pads_with_zeros })
    }

    fn stacks(&self, inputs: usize, frames: usize) -> Result<Vec<Stack<'_>>> {
        match &self.observations[..] {
            [part] if part.shape.len() == 1 && part.kind == Kind::Box => {
                Ok(vec![Stack { part, fields: &part.fields[..inputs], frames }])
            }
            parts => {
                ensure!(
                    parts.iter().map(Part::width).sum::<usize>() == inputs,
                    "--action-history needs an observation space that is one flat Box"
                );
                Ok(parts.iter().map(|part| Stack { part, fields: &part.fields, frames }).collect())
            }
        }
    }
}

/// Reads a history that the environment kept in an order of its own.
fn frame_by_terms(stacks: &[Stack], history: &HistoryOptions, pads_with_zeros: bool) -> Result<Frame> {
    let frames = history.observations;
    let all: Vec<&Field> = stacks.iter().flat_map(|stack| stack.fields).collect();
    let Some(terms) = history.terms.filter(|_| all.iter().all(|field| field.domain.choices().is_none()))
    else {
        bail!(
            "its observation space is not what VecFrameStack or FrameStackObservation makes of {frames} frames: \
                 check --observation-history, or say how a history of floats is grouped with --history-terms"
        );
    };
    let sources = sources(terms, frames);
    let width = all.len() / frames;
    let fields =
        (0..width).map(|field| hull(sources[field..].iter().step_by(width).map(|&place| all[place])));
    Ok(Frame {
        fields: named(fields.collect(), None, "observation"),
        places: sources[all.len() - width..].into(),
        terms: terms.into(),
        pads_with_zeros,
    })
}

impl Stack<'_> {
    /// Reads this part as `stacker` would have stacked it, or returns `None` if that could not have made this space.
    fn read(&self, stacker: Stacker) -> Option<Reading> {
        let frames = self.frames;
        let shape = &self.part.shape[..];
        let count = self.fields.len().is_multiple_of(frames).then_some(self.fields.len() / frames)?;
        let is_box = matches!(self.part.kind, Kind::Box | Kind::IntegerBox);
        // VecFrameStack repeats each bound in place, so the bounds are not where their values are.
        match (stacker, shape) {
            (Stacker::Wrapper, _) if frames == 1 || shape.len() == 1 || shape.first() == Some(&frames) => {
                self.with_bounds(count, |field, copy| self.place(count, field, copy))
            }
            (Stacker::FirstAxis, &[rows, _, ..])
                if is_box && rows > frames && rows.is_multiple_of(frames) =>
            {
                let row = self.fields.len() / rows;
                self.with_bounds(count, |field, copy| self.place(row, field, copy))
            }
            (Stacker::LastAxis | Stacker::FirstAxis, &[.., last])
                if is_box && last.is_multiple_of(frames) =>
            {
                let term = if shape.len() == 1 { count } else { last / frames };
                self.with_bounds(term, |field, copy| self.place(1, field, copy))
            }
            _ => None,
        }
    }

    /// Reads the fields of one frame, or returns `None` unless all the copies of each field have the same bounds.
    fn with_bounds(&self, term: usize, place: impl Fn(usize, usize) -> usize) -> Option<Reading> {
        let field = |index| {
            let first = &self.fields[place(index, 0)];
            (1..self.frames).all(|copy| self.fields[place(index, copy)] == *first).then(|| first.clone())
        };
        Some(Reading {
            term,
            fields: (0..self.fields.len() / self.frames).map(field).collect::<Option<_>>()?,
        })
    }

    /// Returns where a field of one frame is, if each run of `term` fields has all its frames together.
    fn place(&self, term: usize, field: usize, frame: usize) -> usize {
        (field / term * self.frames + frame) * term + field % term
    }
}

/// Returns the width of each term, in the network's inputs.
fn terms(parts: &[Reading]) -> Vec<usize> {
    parts.iter().flat_map(|part| part.fields.chunks(part.term).map(width)).collect()
}

/// Returns a field whose bounds hold those of all these fields. There must be at least one.
fn hull<'a>(fields: impl Iterator<Item = &'a Field>) -> Field {
    let wider = |one: Field, other: Field| {
        let (low, high) = one.domain.bounds();
        let (least, greatest) = other.domain.bounds();
        if one == other { one } else { Field::continuous("", "", low.min(least), high.max(greatest)) }
    };
    fields.cloned().reduce(wider).expect("there is a field")
}
