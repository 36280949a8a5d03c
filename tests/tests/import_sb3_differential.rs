//! Each agent of Stable-Baselines3 and sb3-contrib gives `predict`'s actions or is refused, and none is misread.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use end_to_end::{
    Workshop, largest_difference, mean_return, networks, python, python_script, repository, succeed,
};
use policy_toolchain::internal::{Agent, FloatAgent, Import, Recording};
use policy_toolchain::{FloatPolicy, Normalize, ReadOptions, Silent};
use serde::Deserialize;

/// A case describes one agent that `sb3_differential.py` made.
#[derive(Deserialize)]
struct Case {
    name: String,
    is_normalized: bool,
    frames: usize,
    zeros: Option<bool>,
    terms: Option<Vec<usize>>,
    refusal: Option<String>,
    actions: Vec<f32>,
    /// The upper bound of each field, by its name.
    bounds: HashMap<String, f32>,
    /// The environment's two arguments, and the return of its first episode.
    play: Option<(String, String, f64)>,
}

fn workshop() -> Workshop {
    let workshop = Workshop::with_python();
    std::fs::copy(repository("tests/python/sb3_environments.py"), workshop.path("tasks.py")).unwrap();
    workshop
}

fn read<'a>(workshop: &Workshop, case: &'a Case, statistics: &'a Path) -> Result<Import<'a>> {
    let mut options = ReadOptions::default();
    options.normalize = if case.is_normalized { Normalize::File(statistics) } else { Normalize::Unstated };
    options.history.observations = case.frames;
    options.history.pads_with_zeros = case.zeros;
    options.history.terms = case.terms.as_deref();
    Import::read(&workshop.path(&format!("{}.zip", case.name)), &options, None, &Silent)
}

fn actions(policy: &FloatPolicy, recording: Recording) -> Vec<f32> {
    let (mut agent, spec) = (FloatAgent::new(policy), policy.interface());
    let act = |row: &Vec<f32>| {
        let mut action = vec![0.0; spec.actions.len()];
        agent.act(row, None, &mut action).unwrap();
        action
    };
    recording.observations(&spec.observations).unwrap().iter().flat_map(act).collect()
}

/// Checks that an agent earns its Python return. For that, its history and keys must follow the environment's
/// order, and its actions the environment's numbering.
fn check_plays_as_in_python(workshop: &Workshop, case: &Case) {
    let (Case { name, frames, .. }, Some((sees, does, expected))) = (case, &case.play) else { return };
    let normalize = if case.is_normalized { format!("--normalize {name}.pkl") } else { String::new() };
    let source = format!(
        "{name}.zip {normalize} --observation-history {frames} --env gym:tasks.py:Tape --env-arg sees={sees} --env-arg does={does}"
    );
    let play = |what: &str| {
        mean_return(&workshop.json(&format!("policy eval {what} --python ./python --episodes 1")))
    };
    let float = play(&source);
    assert!((float - expected).abs() < 1e-3, "{name}: {float} against {expected}");
    if does.starts_with("shifted") {
        workshop.run(&format!(
            "policy import {source} --python ./python --weights int16 --gate-steps 800 -o out.policy"
        ));
        assert_eq!(play("out.policy"), float, "{name}");
    }
}

#[test]
fn every_agent_gives_the_actions_of_predict_or_is_refused() {
    let workshop = workshop();
    let cases: Vec<Case> = python("sb3_differential.py", [workshop.path("")]);
    let refused = cases.iter().filter(|case| case.refusal.is_some()).count();
    assert_eq!((cases.len() - refused, refused), (115, 14));
    for case in &cases {
        let name = &case.name;
        let statistics = workshop.path(&format!("{name}.pkl"));
        let import = match (read(&workshop, case, &statistics), &case.refusal) {
            (Ok(import), None) => import,
            (Ok(_), Some(_)) => panic!("{name} was not refused"),
            (Err(error), cause) => {
                let error = format!("{error:#}");
                assert!(cause.as_ref().is_some_and(|cause| error.contains(cause)), "{name}: {error}");
                continue;
            }
        };
        let recording = Recording::read(&workshop.path(&format!("{name}.csv")), &Silent).unwrap();
        let policy = import.for_recording(Some(&recording), [None; 2], Duration::ZERO).unwrap();
        let error = largest_difference(&actions(&policy, recording), &case.actions);
        assert!(error < 1e-4, "{name} is off by {error}");
        for field in policy.interface().observations.iter().filter(|_| !case.bounds.is_empty()) {
            assert_eq!(field.domain.bounds().1, case.bounds[&field.name], "{name}: {}", field.name);
        }
        check_plays_as_in_python(&workshop, case);
    }

    let colours = cases.iter().find(|case| case.name.contains("colours")).unwrap();
    let shade = |image: usize, [row, column, channel]: [usize; 3]| {
        ((image + row + 2 * column + 60 * channel) % 256) as f32
    };
    let last = |image| (0..36 * 38 * 3).map(|at| shade(image, [at / 114, at / 3 % 38, at % 3])).collect();
    let first = |image| (0..36 * 38 * 3).map(|at| shade(image, [at / 38 % 36, at % 38, at / 1368])).collect();
    workshop.write("last.csv", networks::csv(&(0..120).map(last).collect::<Vec<_>>()));
    workshop.write("first.csv", networks::csv(&(0..120).map(first).collect::<Vec<_>>()));
    let import =
        format!("policy import {}.zip --weights int16 --force -o out.policy --calibration", colours.name);
    workshop.fails(&format!("{import} last.csv"), "record them with their channels first");
    assert!(workshop.notes(&format!("{import} first.csv")).contains("as 3x36x38"));
}

#[test]
fn a_reading_is_checked_against_what_the_file_shows_of_its_training() {
    let workshop = workshop();
    succeed(python_script("sb3_trained.py").arg(workshop.path("")));
    let rows: Vec<_> = (-200..=200).map(|step| format!("{}\n", f64::from(step) * 1e-4)).collect();
    workshop.write("rows.csv", rows.concat());
    let line = |arguments: &str| {
        let arguments =
            arguments.replace("--on ", "--python ./python --gate-steps 400 --max-loss 1 --env gym:tasks.py:");
        format!("policy import {arguments} -o out.policy")
    };
    let missing = "normaliser seems to be missing";
    for (arguments, cause) in [
        ("normalized.zip --calibration rows.csv", missing),
        ("saved_again.zip --calibration rows.csv", missing),
        ("off_policy_normalized.zip --calibration rows.csv", "lies outside the recorded ones"),
        ("off_policy_doubles.zip --calibration rows.csv", "has another type"),
        ("model_100_steps.zip --calibration rows.csv", "model_vecnormalize_100_steps.pkl lies beside it"),
        ("follow.zip --on Follow --env-arg gain=0.02", "pass --normalize with its statistics"),
        ("search.zip --on Follow --env-arg gain=-1", "its training's was -0."),
        (
            "normalized.zip --normalize wrong.pkl --on Follow --env-arg gain=0.02",
            "the statistics in wrong.pkl",
        ),
        ("unmonitored.zip --on Follow", "as it is no better than random play"),
        ("rescaled.zip --on Follow", "learned with `action_0` from -2 to 2"),
        ("follow.zip --on Follow --sample-actions true", "leave --sample-actions out"),
    ] {
        workshop.fails(&line(arguments), cause);
    }
    workshop.fails(
        "policy eval follow.zip --python ./python --env gym:tasks.py:Follow --env-arg gain=-1",
        "its training's was",
    );
    assert!(!workshop.path("out.policy").exists());

    for (arguments, note) in [
        ("follow.zip --on Follow", "note: the float policy's return is"),
        (
            "normalized.zip --normalize right.pkl --on Follow --env-arg gain=0.02",
            "note: the float policy's return is",
        ),
        ("alternate.zip --on Alternate", "only when it draws its actions"),
        ("normalized.zip --normalize none --on Follow --env-arg gain=0.02", "differs from its training"),
        ("follow.zip --on Follow --env-arg gain=-1 --force", "differs from its training"),
        ("off_policy.zip --calibration rows.csv", "is taken to have no normaliser"),
    ] {
        let notes = workshop.notes(&line(arguments));
        assert!(notes.contains(note), "{arguments}: {notes}");
    }
}
