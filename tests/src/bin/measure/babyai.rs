//! Compares BabyAI's senders and receivers, and their messages, with the published figures.

use end_to_end::{Workshop, repository};
use serde_json::Value;
use simulator::tasks::babyai::Level;

/// The original's logs give these steps per episode for each level: with `--n 8`, and with no messages.
const PUBLISHED_STEPS: [[f64; 2]; 4] = [[10.2, 27.0], [12.0, 23.6], [22.3, 27.1], [22.3, 29.6]];
const SWEEP_FRAMES: &str = "6e6";
const STATISTICS: [(&str, usize); 4] =
    [("tokens_per_line", 1), ("distinct_tokens", 0), ("distinct_lines", 0), ("unigram_entropy", 2)];
/// Each configuration has the Emergent Language Corpus Collection's values of `STATISTICS`, and its steps per
/// episode if the original's logs give them.
const PUBLISHED: [(&str, [f64; 4], Option<f64>); 18] = [
    ("GoToObj", [21.4, 5.0, 653.0, 1.24], Some(10.2)),
    ("GoToObjUnlocked", [19.5, 7.0, 521.0, 1.99], Some(12.0)),
    ("GoToObjUnlocked-freq_1", [277.5, 7.0, 4614.0, 0.90], Some(10.1)),
    ("GoToObjUnlocked-freq_2", [57.7, 8.0, 3820.0, 2.12], Some(8.8)),
    ("GoToObjUnlocked-freq_4", [33.5, 7.0, 2766.0, 2.17], Some(10.4)),
    ("GoToObjUnlocked-freq_32", [8.1, 4.0, 41.0, 1.64], None),
    ("GoToObjUnlocked-msg_4", [10.2, 3.0, 400.0, 1.45], None),
    ("GoToObjUnlocked-msg_16", [45.2, 13.0, 1740.0, 2.61], None),
    ("GoToObjUnlocked-msg_32", [81.4, 15.0, 1430.0, 2.94], None),
    ("GoToObjLocked", [48.4, 6.0, 788.0, 0.99], Some(22.3)),
    ("GoToObjLocked_ambiguous", [41.7, 6.0, 1253.0, 1.72], Some(22.3)),
    ("GoToObjLocked_ambiguous-freq_1", [503.0, 5.0, 5171.0, 1.46], Some(14.2)),
    ("GoToObjLocked_ambiguous-freq_2", [196.7, 4.0, 3078.0, 1.39], Some(17.8)),
    ("GoToObjLocked_ambiguous-freq_4", [70.2, 6.0, 3241.0, 2.00], Some(20.9)),
    ("GoToObjLocked_ambiguous-freq_32", [12.2, 3.0, 18.0, 0.36], None),
    ("GoToObjLocked_ambiguous-msg_4", [18.0, 2.0, 1362.0, 0.92], None),
    ("GoToObjLocked_ambiguous-msg_16", [92.8, 9.0, 4428.0, 2.56], None),
    ("GoToObjLocked_ambiguous-msg_32", [155.4, 3.0, 1887.0, 1.35], None),
];

fn figure(result: &Value, key: &str) -> f64 {
    result[key].as_f64().unwrap()
}

pub fn messages() {
    println!(
        "| Level | Success | Steps | With shuffled messages | With `--no-comm` |\n|---|---|---|---|---|"
    );
    for (level, [talking, silent]) in Level::ALL.into_iter().zip(PUBLISHED_STEPS) {
        let (workshop, name) = (Workshop::default(), level.name());
        for role in ["sender", "receiver"] {
            let file = format!("{name}-{role}.policy");
            std::fs::copy(repository(&format!("models/babyai/{file}")), workshop.path(&file)).unwrap();
        }
        workshop.run(&format!("trainer --env {} --n 8 --no-comm --out silent", level.id()));
        let scores = [
            format!("{name}-receiver.policy"),
            format!("{name}-receiver.policy --shuffle-messages"),
            "silent".into(),
        ]
        .map(|pair| workshop.json(&format!("policy eval {pair} --episodes 1000 --seed 1000000")));
        let [plain, shuffled, unheard] = scores.each_ref().map(|score| figure(score, "mean_length"));
        let success = 100.0 * figure(&scores[0], "success_rate");
        println!(
            "| {name} | {success:.1}% | **{plain:.1}** ({talking:.1}) | {shuffled:.1} | {unheard:.1} ({silent:.1}) |"
        );
    }
}

pub fn languages() {
    println!(
        "| Configuration | Success | Steps | Tokens a line | Distinct tokens | Distinct lines | Entropy, bits |"
    );
    println!("|---|---|---|---|---|---|---|");
    let workshop = Workshop::default();
    let sweep = workshop.json(&format!("trainer sweep --babyai --frames {SWEEP_FRAMES}"));
    let metadata =
        |job: &Value| workshop.read(&format!("{}/metadata.json", job["run_dir"].as_str().unwrap()));
    let all: Vec<Value> = sweep["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| serde_json::from_slice(&metadata(job)).unwrap())
        .collect();
    for (name, published, steps) in PUBLISHED {
        let ours = all.iter().find(|metadata| metadata["name"] == name).unwrap();
        let cell = |((key, digits), theirs): ((&str, usize), f64)| {
            format!("{:.digits$} ({theirs:.digits$})", figure(ours, key))
        };
        let cells: Vec<String> = STATISTICS.into_iter().zip(published).map(cell).collect();
        let (success, steps) =
            (100.0 * figure(ours, "success_rate"), steps.map(|steps| format!(" ({steps:.1})")));
        println!(
            "| {name} | {success:.1}% | {:.1}{} | {} |",
            figure(ours, "mean_length"),
            steps.unwrap_or_default(),
            cells.join(" | ")
        );
    }
}
