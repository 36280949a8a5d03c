//! The report on trials of Chemistry: each agent's success in tests, beside that of random play.

use std::collections::BTreeMap;

use anyhow::Result;
use policy_toolchain::internal::Estimate;
use serde::Serialize;

use super::{Cell, sheets};
use crate::plot::{self, Axes, Line, Panel, Point};
use crate::run::trials::{Record, Trial};
use crate::sweep::Project;

const RANDOM: &str = "random";
const AXES: Axes =
    Axes { time: "training episodes", quantity: "test success, with its 95% interval", most_columns: 4 };

#[derive(Serialize)]
struct Row<'a> {
    mode: &'a str,
    graph: &'a str,
    agent: &'a str,
    trials: usize,
    success: f64,
    success_low: Option<f64>,
    success_high: Option<f64>,
    wrong_edges: Option<f64>,
}

/// The trials of each agent, by mode and graph. Those of several seeds are pooled.
type Tasks = BTreeMap<[String; 2], BTreeMap<String, Vec<Trial>>>;

pub(super) fn write(project: &Project, cells: &[Cell]) -> Result<()> {
    let tasks = gather(cells)?;
    let (mut rows, mut panels) = (Vec::new(), Vec::new());
    for ([mode, graph], agents) in &tasks {
        let mut lines = Vec::new();
        for (agent, trials) in agents {
            let tests = trials.iter().map(|trial| trial.tests.len()).min().unwrap_or_default();
            let estimate =
                |test: usize| Estimate::new(trials.iter().map(|trial| trial.tests[test].mean_return));
            let point = |test| {
                let (estimate, steps) = (estimate(test), trials[0].tests[test].episodes);
                // Too few trials have no interval, and so no band.
                Point {
                    steps,
                    mean_return: estimate.mean,
                    std_return: (estimate.interval()[1] - estimate.mean).max(0.0),
                }
            };
            lines.push(Line { label: Some(agent.clone()), points: (0..tests).map(point).collect() });

            let last = Estimate::new(trials.iter().filter_map(|trial| Some(trial.tests.last()?.mean_return)));
            let [success_low, success_high] =
                last.interval().map(|end| end.is_finite().then(|| end.clamp(0.0, 1.0)));
            let wrong_edges = trials.iter().map(|trial| trial.wrong_edges).sum::<Option<u32>>();
            let wrong_edges = wrong_edges.map(|all| f64::from(all) / trials.len() as f64);
            rows.push(Row {
                mode,
                graph,
                agent,
                trials: trials.len(),
                success: last.mean,
                success_low,
                success_high,
                wrong_edges,
            });
        }
        panels.push(Panel { title: format!("{graph}, {mode}"), lines });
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
        let is_task = |word: &&str| word.starts_with("graph=") || word.starts_with("mode=");
        let agent = cell.method.split(' ').filter(|word| !is_task(word)).collect::<Vec<_>>().join(" ");
        let agent = agent.replace("grader grader_model=", "");
        for job in cell.jobs.iter().filter(|job| job.is_finished()) {
            let Some(Record { world, trials, .. }) = Record::read(&job.run_dir)? else { continue };
            let [mode, graph] = [serde_json::to_value(world.mode)?, serde_json::to_value(world.graph)?]
                .map(serde_json::from_value::<String>);
            let agents = tasks.entry([mode?.to_uppercase(), graph?]).or_default();
            // Every agent is tested on the same episodes, so the first one's random play stands for all.
            if agents.keys().all(|known| *known == agent || known == RANDOM) {
                agents.entry(RANDOM.into()).or_default().extend(trials.iter().map(Trial::of_random_play));
            }
            agents.entry(agent.clone()).or_default().extend(trials);
        }
    }
    Ok(tasks)
}
