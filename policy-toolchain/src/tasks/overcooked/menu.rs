//! Overcooked's entries on the page's menu: the layouts, and the one that each agent was trained in.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use simulator::internal::Task;
use simulator::tasks::overcooked::{Kitchen, Plan};

use super::cooking::Cooking;
use crate::game::{Assets, GameKind, LiveGame, Offered, parse_request, unused_name};

pub(super) struct CookingMenu {
    /// The user has added these to the classic layouts.
    pub layouts: Vec<Plan>,
}

impl CookingMenu {
    /// Returns every layout on offer, each under a name of its own. An agent brings the one that it was trained in.
    fn all_layouts(&self, agents: &[Offered]) -> Vec<Plan> {
        let brought = agents.iter().filter_map(trained_in);
        let mut layouts: Vec<Plan> = Vec::new();
        for mut plan in Plan::classics().chain(self.layouts.iter().cloned()).chain(brought) {
            if layouts.iter().all(|known| !known.is_same_kitchen(&plan)) {
                plan.name = unused_name(&plan.name, layouts.iter().map(|known| &known.name));
                layouts.push(plan);
            }
        }
        layouts
    }
}

fn trained_in(agent: &Offered) -> Option<Plan> {
    agent.policy.as_ref().ok()?.setup().ok()?.tasks.overcooked.layout
}

impl GameKind for CookingMenu {
    fn key(&self) -> &'static str {
        "cook"
    }

    fn assets(&self) -> Assets {
        Assets {
            form: include_str!("page/form.html"),
            stage: include_str!("page/stage.html"),
            style: include_str!("page/cooking.css"),
            script: include_str!("page/cooking.js"),
        }
    }

    fn extend_menu(&self, agents: &[Offered], menu: &mut Value) {
        let layouts = self.all_layouts(agents);
        for (index, agent) in agents.iter().enumerate().filter(|(_, agent)| agent.policy.is_ok()) {
            let layout =
                trained_in(agent).and_then(|own| layouts.iter().find(|plan| plan.is_same_kitchen(&own)));
            menu["agents"][index]["layout"] = json!(layout.map(|plan| &plan.name));
        }
        menu["layouts"] = layouts.into_iter().map(|plan| plan.name).collect();
    }

    fn start(&self, request: Value, agents: &[Offered], seed: u64) -> Result<Box<dyn LiveGame>> {
        Ok(Box::new(Cooking::start(parse_request(request)?, &self.all_layouts(agents), agents, seed)?))
    }

    fn check_can_be_watched(&self, task: &Task) -> Result<()> {
        ensure!(task.source::<Kitchen>().is_none(), "it is a cook, and needs a layout and a seat");
        Ok(())
    }
}
