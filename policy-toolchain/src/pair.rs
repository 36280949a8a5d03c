//! A sender and a receiver that were trained together. The receiver plays, with the sender inside its environment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use simulator::Error;
use simulator::babyai::{Dialogue, Origin, Partner, PartnerFactory, Role};
use simulator::internal::Setup;

use crate::agent::{Agent, HostAgent};
use crate::episode::{Episode, play};
use crate::file::{MODEL, PARTNER, PolicyFile, ending};
use crate::flags::ProtocolFlags;
use crate::target::Target;

/// Loading a sender checks every weight, which takes longer than an episode.
const EPISODES_PER_LOAD: usize = 64;

/// See the module.
#[allow(missing_docs)]
pub struct Pair {
    pub sender: Arc<PolicyFile>,
    pub receiver: PolicyFile,
    pub dialogue: Dialogue,
    pub origin: Origin,
}

impl Pair {
    /// The pair that the policy at `path` is one of, if it is. Without `partner`, the other is looked for beside it.
    pub fn around(path: &Path, file: &PolicyFile, partner: Option<&Path>) -> Result<Option<Self>> {
        let Some(role) = file.setup()?.role else { return Ok(None) };
        let missing = || format!("{} is a {role}, and its {} is not beside it", path.display(), role.other());
        let other = partner.map(Path::to_owned).or_else(|| beside(path, role)).with_context(missing)?;
        if role == Role::Sender { Self::read(path, &other) } else { Self::read(&other, path) }.map(Some)
    }

    /// Fails unless they belong together. A folder stands for the one that is wanted.
    pub fn read(sender: &Path, receiver: &Path) -> Result<Self> {
        let read = |path: &Path, wanted: Role| -> Result<_> {
            let in_folder = beside(path, Role::Receiver).filter(|_| path.is_dir() && wanted == Role::Sender);
            let file = PolicyFile::read(in_folder.as_deref().unwrap_or(path))?;
            let (id, Setup { role, protocol, origin, .. }) = (file.spec().id, file.setup()?);
            let Some(((role, dialogue), origin)) = role.zip(Dialogue::named(&id, protocol)).zip(origin)
            else {
                bail!(
                    "{} is no {wanted}: it was trained for {}",
                    path.display(),
                    if id.is_empty() { "no environment" } else { &id }
                )
            };
            ensure!(role == wanted, "{} is a {role}, and not a {wanted}", path.display());
            file.spec().check_interface(&dialogue.checked_spec(Some(role))?)?;
            Ok((file, dialogue, origin))
        };
        let [(sender, theirs, their_origin), (receiver, dialogue, origin)] =
            [read(sender, Role::Sender)?, read(receiver, Role::Receiver)?];
        let found = differences(
            ["the sender", "the receiver"],
            [facts(&theirs, &their_origin), facts(&dialogue, &origin)],
        );
        ensure!(found.is_empty(), "the sender and the receiver do not belong together: {found}");
        ensure!(
            their_origin == origin,
            "the sender and the receiver do not belong together: they have the same level and protocol, but come from two trainings, \
             whose languages {} and {} differ",
            their_origin.language.escape_debug(),
            origin.language.escape_debug()
        );
        Ok(Self { sender: Arc::new(sender), receiver, dialogue, origin })
    }

    /// Fails if a flag that is given is not what the pair was trained with. `origin` has any that tell of the run.
    pub fn check_flags(&self, id: Option<&str>, flags: &ProtocolFlags, origin: &Origin) -> Result<()> {
        let protocol = flags.over(Some(self.dialogue.protocol)).expect("one is stored");
        let mut given = facts(&Dialogue { protocol, ..self.dialogue }, origin);
        given.extend(id.map(|id| ("env".into(), id.into())));
        let found = differences(["the command", "the files"], [given, facts(&self.dialogue, &self.origin)]);
        ensure!(found.is_empty(), "the pair was trained otherwise: {found}");
        Ok(())
    }

    /// Plays an episode for each seed, and gives each one's messages end to end.
    pub fn transcripts(
        &self,
        seeds: impl Iterator<Item = u64>,
        samples: bool,
    ) -> Result<Vec<(Episode, Vec<u8>)>> {
        let sender = Target::Host.partner(self.sender.clone(), samples);
        let receiver = HostAgent::set_up(self.receiver.model(), &self.receiver.setup()?);
        let record = |seeds: &[u64]| -> Result<Vec<_>> {
            let (mut seat, mut receiver) = (self.dialogue.seat(Role::Receiver, &sender)?, receiver.clone());
            seeds
                .iter()
                .map(|&seed| Ok((play(&mut seat, &mut receiver, seed)?, seat.transcript().to_vec())))
                .collect()
        };
        let seeds: Vec<u64> = seeds.collect();
        Ok(seeds.par_chunks(EPISODES_PER_LOAD).map(record).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A sender that draws each message from all that ours sends in these episodes, whatever it sees.
    pub fn shuffled_sender(&self, seeds: impl Iterator<Item = u64>) -> Result<PartnerFactory> {
        let length = self.dialogue.protocol.len_message as usize;
        let symbols: Vec<u8> =
            self.transcripts(seeds, false)?.into_iter().flat_map(|(_, symbols)| symbols).collect();
        let messages: Arc<[Vec<u8>]> = symbols.chunks(length).map(Vec::from).collect();
        Ok(partner_factory(move || Ok(Box::new(RandomMessages(messages.clone(), Pcg64::seed_from_u64(0))))))
    }
}

/// Has the agents that `make` returns play the other role.
pub fn partner_factory(
    make: impl Fn() -> Result<Box<dyn Agent + Send>> + Send + Sync + 'static,
) -> PartnerFactory {
    Arc::new(move || Ok(Box::new(AgentPartner(make().map_err(|error| Error::Other(error.into()))?))))
}

/// As a run names a pair's files, or as the store lays them out.
fn beside(path: &Path, role: Role) -> Option<PathBuf> {
    let path = PolicyFile::named_by(path);
    let other = match path.file_name()?.to_str()? {
        MODEL if role == Role::Receiver => path.with_file_name(PARTNER).join(MODEL),
        name => path.with_file_name(format!("{}{}", name.strip_suffix(&ending(role))?, ending(role.other()))),
    };
    other.exists().then_some(other)
}

/// By the names of their flags.
fn facts(dialogue: &Dialogue, Origin { name, seed, frames, .. }: &Origin) -> Map<String, Value> {
    let parts = [
        json!({"env": dialogue.level.id(), "name": name, "seed": seed, "frames": frames}),
        json!(dialogue.protocol),
    ];
    parts
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key.replace('_', "-"), value.clone()))
        .collect()
}

fn differences([first, second]: [&str; 2], [ours, theirs]: [Map<String, Value>; 2]) -> String {
    let differing = ours.iter().filter(|(key, value)| theirs[*key] != **value);
    let each = differing
        .map(|(key, value)| format!("--{key} is {value} in {first} and {} in {second}", theirs[key]));
    each.collect::<Vec<_>>().join("; ")
}

struct AgentPartner(Box<dyn Agent + Send>);

impl Partner for AgentPartner {
    fn reset(&mut self, seed: u64) -> Result<(), Error> {
        self.0.reset(seed).map_err(|error| Error::Other(error.into()))
    }

    fn act(&mut self, observation: &[f32], action: &mut [f32]) -> Result<(), Error> {
        self.0.act(observation, None, action).map_err(|error| Error::Other(error.into()))
    }
}

struct RandomMessages(Arc<[Vec<u8>]>, Pcg64);

impl Agent for RandomMessages {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.1 = Pcg64::seed_from_u64(seed);
        Ok(())
    }

    fn act(&mut self, _: &[f32], _: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        let message = self.0.choose(&mut self.1).context("no message was sent")?;
        action.iter_mut().zip(message).for_each(|(action, &symbol)| *action = symbol.into());
        Ok(())
    }
}
