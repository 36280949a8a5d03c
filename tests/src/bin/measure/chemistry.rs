//! Makes the tables and the figure of docs/research/chemistry.md.

use std::collections::HashMap;

use end_to_end::chemistry::{GRAPHS, MODES, default_agent};
use end_to_end::{Workshop, built, mean_return, repository};

const AGENTS: [&str; 6] = ["causal", "full", "mlp", "gnn", "sac", "random"];

/// Runs the sweep, prints its table, and writes its figure into `docs/figures`. A stopped sweep resumes.
pub fn sweep() {
    let (workshop, kept) = (Workshop::default(), built("chemistry-sweep"));
    std::fs::create_dir_all(&kept).unwrap();
    std::os::unix::fs::symlink(&kept, workshop.path("runs")).unwrap();
    let project = kept.join("sweep");
    let outcome = workshop.json(&format!(
        "trainer sweep -e chemistry -a grader sac -s 1 --set graph={} --set mode={} \
         --set grader_model=causal,full,mlp,gnn --set force=true -p sweep",
        GRAPHS.join(","),
        MODES.join(",")
    ));
    let mut table = csv::Reader::from_path(project.join("chemistry.csv")).unwrap();
    let rows: Vec<HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();

    println!("| Graph | Mode | {} | Wrong edges | Distilled | Bytes |", AGENTS.join(" | "));
    println!("{}|", "|---".repeat(AGENTS.len() + 5));
    for (mode, graph) in MODES.into_iter().flat_map(|mode| GRAPHS.map(|graph| (mode, graph))) {
        let figure = |agent: &str, column: &str| -> f64 {
            let row =
                rows.iter().find(|row| [&row["mode"], &row["graph"], &row["agent"]] == [mode, graph, agent]);
            row.unwrap()[column].parse().unwrap()
        };
        let cells = AGENTS.map(|agent| {
            let [mean, low, high] =
                ["success", "success_low", "success_high"].map(|key| 100.0 * figure(agent, key));
            format!("{mean:.0} ({low:.0}–{high:.0})")
        });
        let settings = [format!("graph={graph}"), format!("mode={mode}"), "grader_model=causal".into()];
        let is_causal = |variant: &str| {
            settings.iter().all(|setting| variant.split(' ').any(|word| word.eq_ignore_ascii_case(setting)))
        };
        let job = outcome["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|job| is_causal(job["variant"].as_str().unwrap()))
            .unwrap();
        println!(
            "| {graph} | {mode} | {} | {:.1} | {:.1} | {} |",
            cells.join(" | "),
            figure("causal", "wrong_edges"),
            100.0 * mean_return(job),
            job["flash_bytes"]
        );
    }
    std::fs::copy(project.join("chemistry.png"), repository("docs/figures/chemistry.png")).unwrap();
    std::fs::remove_dir_all(kept).unwrap();
}

pub fn variations() {
    println!("| Flags | {} | Wrong edges | Seconds a trial |", GRAPHS.join(" | "));
    println!("{}|", "|---".repeat(GRAPHS.len() + 3));
    for flags in ["--shuffle-objects", "--shuffle-objects --mode OOD-S", "--caution false --mode OOD-S"] {
        let found = GRAPHS.map(|graph| default_agent(&format!("--graph {graph} {flags}")));
        println!(
            "| `{flags}` | {} | {:.1} | {:.1} |",
            found.each_ref().map(|each| format!("{:.1}", 100.0 * each.success)).join(" | "),
            found.iter().map(|each| each.wrong_edges).fold(0.0, f64::max),
            found.iter().map(|each| each.seconds).fold(0.0, f64::max)
        );
    }
}
