//! The agents on offer. They are read anew each time, so the store may change at any moment.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use simulator::internal::is_native;

use crate::file::{MODEL, PolicyFile};
use crate::game::{GameKind, Offered, unused_name};
use crate::store::{Entry, Store};
use crate::tasks::find_team;

/// Where the agents come from, and the kinds of game that they can play.
pub(super) struct Catalog {
    store: Store,
    files: Vec<PathBuf>,
    pub kinds: Vec<Box<dyn GameKind>>,
}

impl Catalog {
    /// Fails at once if a file or the store cannot be read.
    pub(super) fn new(store: Store, files: Vec<PathBuf>, kinds: Vec<Box<dyn GameKind>>) -> Result<Self> {
        for path in &files {
            PolicyFile::read(path)?;
        }
        store.list()?;
        Ok(Self { store, files, kinds })
    }

    /// Reads the agents of the store, and then those of the files.
    pub(super) fn agents(&self) -> Result<Vec<Offered>> {
        let files = self.files.iter().map(|path| {
            let named = path.parent().filter(|_| path.ends_with(MODEL)).unwrap_or(path);
            let name = if named.is_dir() { named.file_name() } else { named.file_stem() };
            Entry::read(name.unwrap_or(MODEL.as_ref()).to_string_lossy().into_owned(), path)
        });
        let mut agents: Vec<Offered> = Vec::new();
        for entry in self.store.list()?.into_iter().chain(files) {
            let name = unused_name(&entry.name, agents.iter().map(|agent| &agent.name));
            agents.push(Offered { name, policy: playable(entry) });
        }
        // Watching either member of a team shows both, so the team is listed once, under its lead.
        let files = || agents.iter().filter_map(|agent| agent.policy.as_ref().ok());
        let has_other_lead = |file: &PolicyFile| {
            let team = find_team(file, None).ok().flatten();
            team.is_some_and(|team| {
                team.lead().bytes() != file.bytes() && files().any(|lead| lead.bytes() == team.lead().bytes())
            })
        };
        let is_listed: Vec<_> =
            agents.iter().map(|agent| !agent.policy.as_ref().is_ok_and(has_other_lead)).collect();
        Ok(agents
            .into_iter()
            .zip(is_listed)
            .filter_map(|(agent, is_listed)| is_listed.then_some(agent))
            .collect())
    }

    /// Returns the menu as the page reads it.
    pub(super) fn menu(&self) -> Result<Value> {
        let agents = self.agents()?;
        let described = |Offered { name, policy }: &Offered| match policy {
            Ok(file) => json!({"name": name, "env": file.spec().id, "crc": file.model().crc}),
            Err(problem) => json!({"name": name, "problem": problem}),
        };
        let mut menu = json!({"agents": agents.iter().map(described).collect::<Vec<_>>()});
        for kind in &self.kinds {
            kind.extend_menu(&agents, &mut menu);
        }
        Ok(menu)
    }
}

/// Returns the policy, or why it cannot play. The page never starts a Python environment, as that would run whatever
/// code a file names.
fn playable(entry: Entry) -> Result<PolicyFile, String> {
    let file = entry.policy.map_err(|error| format!("it is damaged: {}", error.root_cause()))?;
    match file.spec().id.as_str() {
        "" => Err("it names no environment".into()),
        id if is_native(id) => Ok(file),
        id => Err(format!("only native environments can be shown, and it was trained for {id}")),
    }
}
