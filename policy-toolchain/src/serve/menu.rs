//! The agents and the layouts on offer. They are read anew each time, so the store may change at any moment.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use simulator::internal::ids;
use simulator::overcooked::{PREFIX, Plan};

use crate::file::{MODEL, PolicyFile};
use crate::flags::read_layout;
use crate::pair::Pair;
use crate::store::{Entry, Store};

/// Where they come from.
pub(super) struct Catalog {
    store: Store,
    files: Vec<PathBuf>,
    layouts: Vec<Plan>,
}

pub(super) struct Menu {
    agents: Vec<Entry>,
    /// Each under a name of its own. An agent brings the one that it learned in.
    layouts: Vec<Plan>,
}

impl Catalog {
    pub(super) fn new(store: Store, files: Vec<PathBuf>, layouts: &[PathBuf]) -> Result<Self> {
        files.iter().try_for_each(|path| PolicyFile::read(path).map(drop))?;
        store.list()?;
        Ok(Self {
            store,
            files,
            layouts: layouts.iter().map(|path| read_layout(path)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn menu(&self) -> Result<Menu> {
        let mut menu = Menu { agents: Vec::new(), layouts: Vec::new() };
        Plan::classics().chain(self.layouts.iter().cloned()).for_each(|plan| menu.add_layout(plan));
        let files = self.files.iter().map(|path| {
            let named = path.parent().filter(|_| path.ends_with(MODEL)).unwrap_or(path);
            let name = if named.is_dir() { named.file_name() } else { named.file_stem() };
            Entry::read(name.unwrap_or(MODEL.as_ref()).to_string_lossy().into_owned(), path)
        });
        for mut entry in self.store.list()?.into_iter().chain(files) {
            entry.name = unused(&entry.name, menu.agents.iter().map(|agent| &agent.name));
            learned_in(&entry).into_iter().for_each(|plan| menu.add_layout(plan));
            menu.agents.push(entry);
        }
        Ok(menu)
    }
}

fn unused<'a>(name: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
    names.find(|name| taken.clone().all(|taken| taken != name)).expect("the names do not end")
}

fn learned_in(entry: &Entry) -> Option<Plan> {
    entry.policy.as_ref().ok()?.setup().ok()?.layout
}

/// The page never starts a Python environment, which would run whatever code a file names.
fn playable(entry: &Entry) -> Result<&PolicyFile> {
    let file = entry.policy.as_ref().map_err(|error| anyhow!("it is damaged: {}", error.root_cause()))?;
    match file.spec().id.as_str() {
        "" => bail!("it names no environment"),
        id if id.starts_with(PREFIX) || ids().any(|native| native == id) => Ok(file),
        id => bail!("only native environments can be shown, and it was trained for {id}"),
    }
}

impl Menu {
    fn add_layout(&mut self, mut plan: Plan) {
        if self.layouts.iter().all(|known| !known.is_same_kitchen(&plan)) {
            plan.name = unused(&plan.name, self.layouts.iter().map(|known| &known.name));
            self.layouts.push(plan);
        }
    }

    pub(super) fn layout(&self, name: &str) -> Result<&Plan> {
        self.layouts
            .iter()
            .find(|plan| plan.name == name)
            .with_context(|| format!("there is no layout named `{name}`"))
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.agents.iter().find(|agent| agent.name == name).context("there is no such agent")
    }

    pub(super) fn policy(&self, name: &str) -> Result<PolicyFile> {
        playable(self.entry(name)?).cloned()
    }

    /// If the agent is one of a sender and a receiver.
    pub(super) fn pair(&self, name: &str) -> Result<Option<Pair>> {
        self.entry(name).and_then(|entry| Pair::around(&entry.path, playable(entry)?, None))
    }

    pub(super) fn for_page(&self) -> Value {
        let agent = |entry: &Entry| {
            let own = learned_in(entry);
            let layout = own.and_then(|own| self.layouts.iter().find(|plan| plan.is_same_kitchen(&own)));
            match playable(entry) {
                Ok(file) => {
                    json!({"name": entry.name, "env": file.spec().id, "layout": layout.map(|plan| &plan.name)})
                }
                Err(error) => json!({"name": entry.name, "problem": error.to_string()}),
            }
        };
        json!({
            "agents": self.agents.iter().map(agent).collect::<Vec<_>>(),
            "layouts": self.layouts.iter().map(|plan| &plan.name).collect::<Vec<_>>(),
        })
    }
}
