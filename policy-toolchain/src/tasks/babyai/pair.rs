//! A sender and a receiver that were trained together. The receiver plays, with the sender inside its environment.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use simulator::internal::Task;
use simulator::tasks::babyai::{Dialogue, OpenedLevel, Options, Origin, PartnerFactory, Role};

use super::partners::{quantized_partner, random_sender};
use super::{ProtocolFlags, SenderFlags};
use crate::agent::HostAgent;
use crate::episode::{Episode, play};
use crate::file::{MODEL, PARTNER, PolicyFile};
use crate::runner::Runner;
use crate::score::Score;
use crate::target::Target;
use crate::tasks::{Lineup, TaskFlags, Team, policy_path, read_policy};

/// Loading a sender checks every weight, which takes longer than an episode, so one load serves this many.
const EPISODES_PER_LOAD: usize = 64;

/// A sender and a receiver that are known to belong together.
#[allow(missing_docs)]
pub struct Pair {
    pub sender: PolicyFile,
    pub receiver: PolicyFile,
    pub dialogue: Dialogue,
    pub origin: Origin,
}

/// One of the two, which is known to have its role.
struct Member {
    file: PolicyFile,
    dialogue: Dialogue,
    origin: Origin,
}

impl Member {
    /// Reads the policy with the `wanted` role. A folder stands for the one in it that has that role.
    fn read(path: &Path, wanted: Role) -> Result<Self> {
        let wants_other = path.is_dir() && wanted == Role::Sender;
        let other = wants_other.then(|| beside(&policy_path(path), Role::Receiver)).flatten();
        Self::new(read_policy(other.as_deref().unwrap_or(path))?, wanted)
    }

    fn new(file: PolicyFile, wanted: Role) -> Result<Self> {
        let name = name_of(&file);
        let id = file.spec().id;
        let Options { role, protocol, origin } = file.setup()?.tasks.babyai;
        let (Some(role), Some(dialogue), Some(origin)) = (role, Dialogue::named(&id, protocol), origin)
        else {
            bail!(
                "{name} is no {wanted}: it was trained for {}",
                if id.is_empty() { "no environment" } else { &id }
            )
        };
        ensure!(role == wanted, "{name} is a {role}, and not a {wanted}");
        file.spec().check_interface(&dialogue.checked_spec(Some(role))?)?;
        Ok(Self { file, dialogue, origin })
    }
}

impl Pair {
    /// Returns the pair that `file` is a member of, if it is one. Without `partner`, the other is looked for beside it.
    pub(super) fn around(file: &PolicyFile, partner: Option<&Path>) -> Result<Option<Self>> {
        let Some(role) = file.setup()?.tasks.babyai.role else { return Ok(None) };
        let missing = || format!("{} is a {role}, and its {} is not beside it", name_of(file), role.other());
        let other =
            partner.map(Path::to_owned).or_else(|| beside(file.path()?, role)).with_context(missing)?;
        let own = Member::new(file.clone(), role)?;
        let other = Member::read(&other, role.other())?;
        if role == Role::Sender { Self::new(own, other) } else { Self::new(other, own) }.map(Some)
    }

    /// Reads both, and fails unless they belong together. Either path may be the folder of a run or of an agent.
    pub fn read(sender: &Path, receiver: &Path) -> Result<Self> {
        Self::new(Member::read(sender, Role::Sender)?, Member::read(receiver, Role::Receiver)?)
    }

    fn new(sender: Member, receiver: Member) -> Result<Self> {
        let found = differences(
            ["the sender", "the receiver"],
            [&sender, &receiver].map(|member| facts(&member.dialogue, &member.origin)),
        );
        ensure!(found.is_empty(), "the sender and the receiver do not belong together: {found}");
        ensure!(
            sender.origin == receiver.origin,
            "the sender and the receiver do not belong together: they have the same level and protocol, but come from two trainings, \
             whose languages {} and {} differ",
            sender.origin.language.escape_debug(),
            receiver.origin.language.escape_debug()
        );
        Ok(Self {
            sender: sender.file,
            receiver: receiver.file,
            dialogue: receiver.dialogue,
            origin: receiver.origin,
        })
    }

    /// Fails if a flag that is given is not what the pair was trained with. `origin` holds the flags that describe the run.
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
        let sender = quantized_partner(self.sender.clone(), Runner::default(), samples);
        let receiver = HostAgent::set_up(self.receiver.model(), &self.receiver.setup()?);
        let record = |seeds: &[u64]| -> Result<Vec<_>> {
            let mut seat = self.dialogue.seat(Role::Receiver, &sender)?;
            let mut receiver = receiver.clone();
            seeds
                .iter()
                .map(|&seed| Ok((play(&mut seat, &mut receiver, seed)?, seat.transcript().to_vec())))
                .collect()
        };
        let seeds: Vec<u64> = seeds.collect();
        Ok(seeds.par_chunks(EPISODES_PER_LOAD).map(record).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Makes a sender that draws each message from all that the pair's sender sends in these episodes, whatever it sees.
    fn shuffled_sender(&self, seeds: impl Iterator<Item = u64>) -> Result<PartnerFactory> {
        let length = self.dialogue.protocol.len_message as usize;
        let symbols: Vec<u8> =
            self.transcripts(seeds, false)?.into_iter().flat_map(|(_, symbols)| symbols).collect();
        Ok(random_sender(symbols.chunks(length).map(Vec::from).collect()))
    }
}

impl Team for Pair {
    fn lead(&self) -> &PolicyFile {
        &self.receiver
    }

    fn partner(&self) -> &PolicyFile {
        &self.sender
    }

    fn check_request(&self, id: Option<&str>, flags: &TaskFlags) -> Result<()> {
        self.check_flags(id, &flags.babyai, &self.origin)
    }

    fn join(&self, task: &mut Task, lineup: &Lineup) -> Result<()> {
        let SenderFlags { sender_on, shuffle_messages } = &lineup.flags.babyai;
        let sender = match (sender_on, &lineup.runner.target) {
            (Some(_), _) if *shuffle_messages => {
                bail!("--shuffle-messages runs no sender: leave out --sender-on")
            }
            _ if *shuffle_messages => self.shuffled_sender(lineup.seeds.iter().copied())?,
            (None, Target::Serial { .. }) => {
                bail!("a board runs one policy: say where the sender runs with --sender-on")
            }
            (Some(target), _) | (None, target) => {
                // An image of the user's own holds the receiver.
                let runner = Runner { target: target.clone(), firmware_image: None, ..lineup.runner.clone() };
                quantized_partner(self.sender.clone(), runner, lineup.partner_samples)
            }
        };
        task.source_mut::<OpenedLevel>().context("a pair plays only in its own level")?.partner =
            Some(sender);
        Ok(())
    }

    /// Only a success ends an episode before its time limit.
    fn success_rate(&self, score: &Score) -> Option<f64> {
        Some(score.share_ended())
    }
}

fn name_of(file: &PolicyFile) -> String {
    file.path().map_or("the policy".into(), |path| path.display().to_string())
}

/// Returns what follows the pair's name in the name of this role's file.
pub(super) fn ending(role: Role) -> String {
    format!("-{role}.policy")
}

/// Finds the partner of the file at `path`, which has this role, as a run or the agent store lays them out.
fn beside(path: &Path, role: Role) -> Option<PathBuf> {
    let other = match path.file_name()?.to_str()? {
        MODEL if role == Role::Receiver => path.with_file_name(PARTNER).join(MODEL),
        name => path.with_file_name(format!("{}{}", name.strip_suffix(&ending(role))?, ending(role.other()))),
    };
    other.exists().then_some(other)
}

/// Returns the settings that a pair was trained with, under the names of their flags.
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
