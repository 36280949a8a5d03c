//! The seam through which a game appears on the page of `policy serve`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use simulator::internal::{Scene, Task};

use crate::file::PolicyFile;

/// One game in progress, which the server steps by the clock.
pub(crate) trait LiveGame: Send {
    /// Returns the time between two steps.
    fn period(&self) -> Duration;

    /// Returns whether a person plays, who then needs a countdown.
    fn has_person(&self) -> bool {
        false
    }

    /// Returns whether the task itself has ended the game, and not its time limit.
    fn is_terminated(&self) -> bool {
        false
    }

    /// Describes the present moment to the page, beside its scene.
    fn status(&self) -> Value;

    fn scene(&self) -> Option<Scene>;

    /// Takes a message from a person who is playing.
    fn input(&mut self, _message: Value) -> Result<()> {
        bail!("this game has no seat for a person")
    }

    /// Takes one step, and returns whether the game goes on.
    fn step(&mut self) -> Result<bool>;

    /// Returns the whole game, for the page to offer as a download.
    fn record(&self) -> Value;
}

/// A kind of game that a research task adds to the page, beside watching a policy.
pub(crate) trait GameKind: Send + Sync {
    /// Returns the key under which the page asks for this kind.
    fn key(&self) -> &'static str;

    fn assets(&self) -> Assets;

    /// Adds to the page's `menu`, whose `agents` are in the order of these.
    fn extend_menu(&self, agents: &[Offered], menu: &mut Value);

    /// Starts the game that the page has asked for.
    fn start(&self, request: Value, agents: &[Offered], seed: u64) -> Result<Box<dyn LiveGame>>;

    /// Fails if `task` can be shown only as this kind of game.
    fn check_can_be_watched(&self, task: &Task) -> Result<()>;
}

/// The parts of the page that belong to one kind of game.
pub(crate) struct Assets {
    /// This HTML goes into the form that starts a game.
    pub form: &'static str,
    /// This HTML goes below the picture.
    pub stage: &'static str,
    pub style: &'static str,
    /// This JavaScript module exports the hooks that `page.js` lists.
    pub script: &'static str,
}

/// An agent on the page's menu.
pub(crate) struct Offered {
    /// No other agent on the menu has this name.
    pub name: String,
    /// An error says why the agent cannot play.
    pub policy: Result<PolicyFile, String>,
}

/// Returns the policy of the agent with this name, if it can play.
pub(crate) fn policy_of<'a>(agents: &'a [Offered], name: &str) -> Result<&'a PolicyFile> {
    let agent = agents.iter().find(|agent| agent.name == name).context("there is no such agent")?;
    agent.policy.as_ref().map_err(|problem| anyhow!("{problem}"))
}

/// Returns `name`, with a number after it if it is already taken.
pub(crate) fn unused_name<'a>(name: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} ({number})")));
    names.find(|name| taken.clone().all(|taken| taken != name)).expect("the names do not end")
}

pub(crate) const INVALID_REQUEST: &str = "the request is not valid";

/// Reads a message from the page.
pub(crate) fn parse_request<T: DeserializeOwned>(message: Value) -> Result<T> {
    serde_json::from_value(message).context(INVALID_REQUEST)
}
