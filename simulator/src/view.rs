//! What a setup makes of an environment: its conditions, what is drawn for each episode, and the fields that are hidden.

use std::sync::Arc;

use crate::setup::Setup;
use crate::spec::fields_named;
use crate::suggest::suggestion;
use crate::wrappers::adapter::Adapter;
use crate::wrappers::conditions::Conditions;
use crate::wrappers::select::select;
use crate::wrappers::variation::{Draw, Range, Sampling};
use crate::wrappers::varied::Varied;
use crate::{Env, Error, Spec};

/// The wrappers that every copy of an opened environment gets.
pub(crate) struct View {
    /// The environment's own spec, with the privileged fields marked, and the period of one of its own steps if known.
    spec: Spec,
    conditions: Conditions,
    pub draws: Arc<[Draw]>,
    /// The values of these keys are further fields, after the environment's own.
    observed: Arc<[String]>,
    /// The indices of the fields that the policy reads, and of the others.
    shown: Vec<usize>,
    hidden: Vec<usize>,
}

impl View {
    /// Checks a setup against an environment. This spells out the setup's privileged fields, for a policy file to record.
    pub(crate) fn new(mut spec: Spec, setup: &mut Setup) -> Result<Self, Error> {
        spec.observations.iter_mut().for_each(|field| field.is_privileged &= setup.hides_marked_fields);
        for name in &setup.privileged {
            let named = fields_named(&spec.observations, name);
            named.into_iter().for_each(|index| spec.observations[index].is_privileged = true);
        }
        setup.conditions.pad_for_privileged(&spec);
        let conditions = setup.conditions.clone();
        if let Some(stated) = setup.stated_period()? {
            spec.period = stated / conditions.repeats().max(1) as u32;
        }
        conditions.check(&spec)?;
        let mut view = Self {
            shown: (0..spec.observations.len()).collect(),
            hidden: Vec::new(),
            spec,
            conditions,
            draws: Arc::default(),
            observed: Arc::default(),
        };
        view.draws = view.draws_of(setup)?.into();
        view.find_privileged(setup)?;
        Ok(view)
    }

    pub(crate) fn nominal(&self, key: &str) -> Result<Draw, Error> {
        Draw::nominal(key, &self.spec, &self.conditions)
    }

    fn draws_of(&self, setup: &Setup) -> Result<Vec<Draw>, Error> {
        let mut draws = Vec::<Draw>::new();
        let flags = [
            ("randomize", &setup.randomize, Sampling::Uniform),
            ("curriculum", &setup.curriculum, Sampling::Curriculum),
        ];
        for (flag, texts, sampling) in flags {
            for text in texts {
                let range = Range::parse(flag, text)?;
                let draw = self.nominal(&range.key)?.over(&range, sampling)?;
                if let Some(reason) = &draw.fixed_because {
                    return Err(Error::option(format!(
                        "`{}` cannot differ between episodes: {reason}",
                        draw.key
                    )));
                }
                if draws.iter().any(|earlier| earlier.key == draw.key) {
                    return Err(Error::option(format!("`{}` has two ranges: give it one", draw.key)));
                }
                draws.push(draw);
            }
        }
        // A range for one field wins over that for all of them.
        draws.sort_by_key(|draw| draw.condition.is_some() && draw.key.contains('.'));
        Ok(draws)
    }

    fn find_privileged(&mut self, setup: &mut Setup) -> Result<(), Error> {
        let fields = &self.spec.observations;
        let mut is_privileged: Vec<bool> = fields.iter().map(|field| field.is_privileged).collect();
        let mut keys = Vec::new();
        let mut observed = Vec::new();
        for name in &setup.privileged {
            if !fields_named(fields, name).is_empty() || keys.contains(name) {
                continue;
            }
            let drawn = self.draws.iter().find(|draw| draw.key == *name).cloned();
            let Some(draw) = drawn.clone().or(self
                .nominal(name)
                .ok()
                .filter(|draw| draw.nominal.is_some() && draw.fixed_because.is_none()))
            else {
                let known =
                    fields.iter().map(|field| &field.name).chain(self.draws.iter().map(|draw| &draw.key));
                return Err(Error::option(format!(
                    "`privileged` names `{}`, which {} does not observe; {}",
                    name.escape_debug(),
                    self.spec.id,
                    suggestion(name, known)
                )));
            };
            keys.push(name.clone());
            observed.extend_from_slice(draw.parts());
            if drawn.is_none() {
                self.draws = [draw].into_iter().chain(self.draws.iter().cloned()).collect();
            }
        }
        let names = fields.iter().zip(&is_privileged).filter(|(_, is_privileged)| **is_privileged);
        setup.privileged = names.map(|(field, _)| field.name.clone()).chain(keys).collect();
        setup.reveal_privileged &= !setup.privileged.is_empty();
        setup.hides_marked_fields = false;
        if !setup.privileged.is_empty() && (self.spec.image.is_some() || self.spec.agents > 1) {
            return Err(Error::option(
                "privileged fields are for one agent whose observation is not a picture",
            ));
        }
        is_privileged.extend(observed.iter().map(|_| true));
        (self.hidden, self.shown) =
            (0..is_privileged.len()).partition(|&index| is_privileged[index] && !setup.reveal_privileged);
        self.observed = observed.into();
        match self.shown.is_empty() && !self.hidden.is_empty() {
            true => {
                Err(Error::option("every field is privileged, which leaves the policy nothing to observe"))
            }
            false => Ok(()),
        }
    }

    /// Returns the environment's adapter with the fields that the policy reads.
    pub(crate) fn adapter(&self, own: Adapter) -> Adapter {
        if self.observed.is_empty() && self.hidden.is_empty() {
            return own;
        }
        own.selected(self.observed.iter().map(|key| Varied::field(key)).collect(), &self.shown, &self.hidden)
    }

    pub(crate) fn wrap(&self, mut env: Box<dyn Env>) -> Box<dyn Env> {
        if !self.conditions.are_ideal() || self.draws.iter().any(|draw| draw.condition.is_some()) {
            env = self.conditions.wrap(env, &self.spec);
        }
        if !self.draws.is_empty() {
            env = Varied::boxed(env, self.draws.clone(), self.observed.clone());
        }
        if self.hidden.is_empty() { env } else { select(env, &self.shown, &self.hidden) }
    }
}
