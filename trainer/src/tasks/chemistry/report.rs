//! The report on trials of Chemistry: each agent's success in tests, beside that of random play.

use std::collections::BTreeMap;

use anyhow::Result;
use policy_toolchain::internal::Estimate;
use policy_toolchain::internal::figure::{Axes, Line, Panel, Point};
use serde::Serialize;
use serde_json::json;
use simulator::tasks::chemistry::{Size, World};

use super::Chemistry;
use super::trials::{Record, Trial};
use crate::plot;
use crate::sweep::{Cell, Project, SweepExtension, sheets};

const RANDOM: &str = "random";
const WORLD_KEYS: [&str; 6] = ["graph", "mode", "objects", "colours", "shuffle_objects", "world_seed"];
const AXES: Axes = Axes {
    time: "training episodes",
    quantity: "test success, with its 95% interval",
    max_columns: 4,
    is_share: true,
    are_alike: false,
};

#[derive(Serialize)]
struct Row<'a> {
    mode: &'a str,
    graph: &'a str,
    objects: usize,
    colours: usize,
    shuffled: bool,
    agent: &'a str,
    trials: usize,
    success: f64,
    success_low: Option<f64>,
    success_high: Option<f64>,
    wrong_edges: Option<f64>,
}

/// A world's settings, without its seed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    objects: usize,
    colours: usize,
    is_shuffled: bool,
    mode: String,
    graph: String,
}

impl Task {
    fn of(World { graph, mode, size, is_shuffled, .. }: World) -> Result<Self> {
        let [mode, graph] = [json!(mode), json!(graph)].map(serde_json::from_value::<String>);
        let Size { objects, colours } = size;
        Ok(Self { objects, colours, is_shuffled, mode: mode?.to_uppercase(), graph: graph? })
    }

    fn title(&self) -> String {
        let Self { objects, colours, mode, graph, .. } = self;
        let default = World::default().size;
        let is_default = (*objects, *colours) == (default.objects, default.colours);
        let size = if is_default { String::new() } else { format!(", {objects} of {colours} colours") };
        format!("{graph}, {mode}{size}{}", if self.is_shuffled { ", shuffled" } else { "" })
    }
}

/// Each agent's trials on each task. Trials from several seeds are pooled.
type Tasks = BTreeMap<Task, BTreeMap<String, Vec<Trial>>>;

impl SweepExtension for Chemistry {
    fn report(&self, project: &Project, cells: &[Cell]) -> Result<()> {
        write(project, cells)
    }
}

fn write(project: &Project, cells: &[Cell]) -> Result<()> {
    let tasks = gather(cells)?;
    let mut rows = Vec::new();
    let mut panels = Vec::new();
    for (task, agents) in &tasks {
        let mut lines = Vec::new();
        for (agent, trials) in agents {
            let tests = trials.iter().map(|trial| trial.tests.len()).min().unwrap_or_default();
            let estimate =
                |test: usize| Estimate::new(trials.iter().map(|trial| trial.tests[test].mean_return));
            let point = |test| {
                let estimate = estimate(test);
                let steps = trials[0].tests[test].episodes;
                // Too few trials have no interval, and so no band.
                Point {
                    steps,
                    value: estimate.mean,
                    spread: (estimate.interval()[1] - estimate.mean).max(0.0),
                }
            };
            lines.push(Line { label: Some(agent.clone()), points: (0..tests).map(point).collect() });

            let last = Estimate::new(trials.iter().filter_map(|trial| Some(trial.tests.last()?.mean_return)));
            let [success_low, success_high] =
                last.interval().map(|end| end.is_finite().then(|| end.clamp(0.0, 1.0)));
            let wrong_edges = trials.iter().map(|trial| trial.wrong_edges).sum::<Option<u32>>();
            let wrong_edges = wrong_edges.map(|all| f64::from(all) / trials.len() as f64);
            rows.push(Row {
                mode: &task.mode,
                graph: &task.graph,
                objects: task.objects,
                colours: task.colours,
                shuffled: task.is_shuffled,
                agent,
                trials: trials.len(),
                success: last.mean,
                success_low,
                success_high,
                wrong_edges,
            });
        }
        panels.push(Panel { title: task.title(), lines });
    }
    if panels.is_empty() {
        return Ok(());
    }
    sheets::save(project, "chemistry.csv", None, sheets::table(rows.iter())?)?;
    plot::save(&panels, AXES, &project.folder().join("chemistry.png"))
}

fn gather(cells: &[Cell]) -> Result<Tasks> {
    let mut tasks = Tasks::new();
    for cell in cells {
        let is_task = |word: &&str| word.split_once('=').is_some_and(|(key, _)| WORLD_KEYS.contains(&key));
        let agent = cell.method.split(' ').filter(|word| !is_task(word)).collect::<Vec<_>>().join(" ");
        let agent = agent.replace("grader grader_model=", "");
        for job in cell.jobs.iter().filter(|job| job.is_finished()) {
            let Some(Record { world, trials, .. }) = Record::read(&job.run_dir)? else { continue };
            let agents = tasks.entry(Task::of(world)?).or_default();
            // Every agent is tested on the same episodes, so the first one's random play stands for all.
            if agents.keys().all(|known| *known == agent || known == RANDOM) {
                agents.entry(RANDOM.into()).or_default().extend(trials.iter().map(Trial::of_random_play));
            }
            agents.entry(agent.clone()).or_default().extend(trials);
        }
    }
    Ok(tasks)
}
