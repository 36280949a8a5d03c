//! Every key, algorithm, architecture and preset that the trainer knows, gathered from the core and the tasks.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use clap::builder::{ArgExt, PossibleValuesParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use policy_toolchain::internal::{EnvFlags, GateFlags, HistoryFlags};
use simulator::Spec;
use toml::Table;

use super::presets::Presets;
use super::{Monitoring, RewardShaping, RunSettings, TaskConfig, Transfer};
use crate::algorithms::{self, AlgorithmEntry, Learning};
use crate::nn::architectures::{self, AUTO};
use crate::nn::{Architecture, NetworkSettings};
use crate::settings::Group;

/// Every run has these groups. In the help and in a stored config, they come before the algorithms' and the tasks'.
const FIRST_GROUPS: [Group; 7] = [
    Group::of::<RunSettings>(),
    Group::of::<EnvFlags>(),
    Group::of::<Transfer>(),
    Group::of::<HistoryFlags>(),
    Group::of::<Monitoring>(),
    Group::of::<NetworkSettings>(),
    Group::of::<Learning>(),
];
/// Every run has these too, and they come last.
const LAST_GROUPS: [Group; 2] = [Group::of::<RewardShaping>(), Group::of::<GateFlags>()];

pub(crate) struct Schema {
    tasks: Vec<&'static dyn TaskConfig>,
    algorithms: Vec<&'static AlgorithmEntry>,
    architectures: Vec<&'static Architecture>,
    groups: Vec<Group>,
    keys: Vec<Key>,
    pub presets: Presets,
}

/// A setting's flag, which holds its name, type, help and marks, and the group that it belongs to.
pub(super) struct Key {
    pub flag: Arg,
    pub group: Group,
}

impl Key {
    pub(super) fn name(&self) -> &str {
        self.flag.get_id().as_str()
    }
}

impl Schema {
    pub(crate) fn new(tasks: Vec<&'static dyn TaskConfig>) -> Self {
        let of_tasks = tasks.iter().flat_map(|task| task.algorithms());
        let algorithms: Vec<_> = algorithms::BUILT_IN.iter().chain(of_tasks).copied().collect();
        let architectures = architectures::BUILT_IN
            .iter()
            .chain(tasks.iter().flat_map(|task| task.architectures()))
            .collect();

        let mut groups = FIRST_GROUPS.to_vec();
        let of_tasks = tasks.iter().flat_map(|task| task.settings()).map(|own| &own.group);
        for group in algorithms.iter().flat_map(|entry| entry.settings).chain(of_tasks).chain(&LAST_GROUPS) {
            if !groups.contains(group) {
                groups.push(*group);
            }
        }

        let texts =
            algorithms.iter().map(|entry| entry.presets).chain(tasks.iter().map(|task| task.presets()));
        let presets = Presets::new(texts);
        let mut schema = Self { tasks, algorithms, architectures, groups, keys: Vec::new(), presets };
        for &group in &schema.groups {
            let command = (group.add_flags)(Command::new(""));
            let key = |flag: &Arg| Key { flag: schema.with_registered_choices(flag.clone()), group };
            let keys: Vec<_> = command.get_arguments().map(key).collect();
            for key in keys {
                let name = key.name();
                assert!(
                    schema.keys.iter().all(|known| known.name() != name),
                    "two groups of settings declare `{name}`: rename one, or let both algorithms list one group"
                );
                schema.keys.push(key);
            }
        }
        schema
    }

    /// Returns the schema of the core alone, with no task.
    pub(crate) fn core() -> &'static Self {
        static CORE: LazyLock<Schema> = LazyLock::new(|| Schema::new(Vec::new()));
        &CORE
    }

    /// Adds a flag for every key to a command.
    pub(crate) fn add_flags(&self, command: Command) -> Command {
        let command = self.groups.iter().fold(command, |command, group| (group.add_flags)(command));
        command.mut_args(|flag| self.with_registered_choices(flag))
    }

    /// The choices of `--algo` and `--network` come from the registry, and not from a type.
    fn with_registered_choices(&self, flag: Arg) -> Arg {
        match flag.get_id().as_str() {
            "algo" => {
                let built_in = algorithms::BUILT_IN.iter().filter(|entry| entry.is_suggested);
                let suggested: Vec<_> = built_in.map(|entry| entry.name).collect();
                let help =
                    format!("The algorithm: {} (the default), {}", suggested[0], suggested[1..].join(", "));
                flag.value_parser(PossibleValuesParser::new(self.algorithm_names())).help(help)
            }
            "network" => {
                let names = self.architectures.iter().map(|architecture| architecture.name);
                flag.value_parser(PossibleValuesParser::new([AUTO].into_iter().chain(names)))
            }
            _ => flag,
        }
    }

    /// Returns the settings that were typed as flags.
    pub(crate) fn flags_given(&self, matches: &ArgMatches) -> Result<Table> {
        let mut table = Table::new();
        for group in &self.groups {
            table.extend((group.read_flags)(matches)?);
        }
        table.retain(|key, _| matches.value_source(key) == Some(ValueSource::CommandLine));
        Ok(table)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter()
    }

    /// Whether this key's flag carries a mark, such as [`FreeOnResume`](crate::settings::FreeOnResume).
    pub(crate) fn is_marked<Mark: ArgExt>(&self, key: &str) -> bool {
        self.keys().any(|known| known.name() == key && known.flag.get::<Mark>().is_some())
    }

    /// Returns the groups that a run of this algorithm has.
    pub(super) fn groups_of(&self, algorithm: &AlgorithmEntry) -> Vec<Group> {
        let of_tasks = self.tasks.iter().flat_map(|task| task.settings());
        let of_tasks =
            of_tasks.filter(|own| own.algorithms.is_none_or(|names| names.contains(&algorithm.name)));
        let mut groups = [&FIRST_GROUPS[..], algorithm.settings].concat();
        groups.extend(of_tasks.map(|own| own.group).chain(LAST_GROUPS));
        groups
    }

    /// Returns the keys that a run of this algorithm has.
    pub(crate) fn keys_of(&self, algorithm: &AlgorithmEntry) -> impl Iterator<Item = &str> {
        let groups = self.groups_of(algorithm);
        self.keys().filter(move |key| groups.contains(&key.group)).map(Key::name)
    }

    /// Whether this is a key that only other algorithms have.
    pub(crate) fn is_foreign(&self, key: &str, algorithm: &AlgorithmEntry) -> bool {
        self.keys().any(|known| known.name() == key) && self.keys_of(algorithm).all(|own| own != key)
    }

    pub(crate) fn algorithm_names(&self) -> impl Iterator<Item = &'static str> {
        self.algorithms.iter().map(|entry| entry.name)
    }

    fn suggested_algorithms(&self) -> impl Iterator<Item = &'static AlgorithmEntry> {
        self.algorithms.iter().copied().filter(|entry| entry.is_suggested)
    }

    pub(crate) fn algorithm(&self, name: &str) -> Option<&'static AlgorithmEntry> {
        self.algorithms.iter().copied().find(|entry| entry.name.eq_ignore_ascii_case(name))
    }

    /// Returns nothing for `auto`.
    pub(crate) fn architecture(&self, name: &str) -> Option<&'static Architecture> {
        self.architectures.iter().copied().find(|architecture| architecture.name == name)
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = &'static dyn TaskConfig> {
        self.tasks.iter().copied()
    }

    pub(super) fn task_of(&self, spec: &Spec) -> Option<&'static dyn TaskConfig> {
        self.tasks().find(|task| task.owns(spec))
    }

    /// Fails if the algorithm cannot learn in this environment, and names those that can.
    pub(crate) fn check_suits(&self, algorithm: &AlgorithmEntry, spec: &Spec) -> Result<()> {
        let has_choice =
            !spec.actions.is_empty() && spec.actions.iter().all(|field| field.domain.choices() != Some(0));
        ensure!(has_choice, "the environment has no action to choose");
        let unmet_need = |entry: &AlgorithmEntry| {
            self.task_of(spec).and_then(|task| task.unmet_need(entry)).or_else(|| (entry.unmet_need)(spec))
        };
        let Some(need) = unmet_need(algorithm) else { return Ok(()) };
        let suitable = self.suggested_algorithms().filter(|other| unmet_need(other).is_none());
        let advice = match suitable.map(|other| other.name).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "No other algorithm does".into(),
            names => format!("These do, with --algo: {names}"),
        };
        bail!("{} does not suit {}, as it needs {need}. {advice}", algorithm.name, spec.id)
    }

    /// Returns the algorithms that can train a recurrent network, as a list in words.
    pub(super) fn recurrent_algorithms(&self) -> String {
        let names: Vec<_> =
            self.algorithms.iter().filter(|entry| entry.supports_memory).map(|entry| entry.name).collect();
        let (last, others) = names.split_last().expect("some algorithms support memory");
        format!("{} and {last}", others.join(", "))
    }
}
