//! Tests a user's own environment: its period, its actions, its curriculum, and edits to it.

use end_to_end::{Workshop, mean_return, repository};
use safetensors::SafeTensors;
use serde_json::{Value, json};

pub const TRAIN: &str = "trainer --python ./python --envs 2 --rollout-steps 32 --hidden 8 --gate-steps 400 \
    --scored-episodes 8 --weights int16 --force --env gym:machines.py";

/// Returns a workshop with Python that also holds the tests' `machines.py`.
pub fn with_machines() -> Workshop {
    let workshop = Workshop::with_python();
    std::fs::copy(repository("tests/python/machines.py"), workshop.path("machines.py")).unwrap();
    workshop
}

#[test]
fn the_period_is_stated_or_unknown_and_never_a_frame_rate() {
    let workshop = with_machines();
    let cases = [
        ("Slider", Value::Null),
        ("Slider --env-arg dt=0.02", json!(0.02)),
        ("Slider --env-arg dt=0.02 --env-arg metadata={'period':0.1} --action-repeat 2", json!(0.2)),
        ("Slider --env-arg dt=0.02 --action-repeat 2 --period 0.066666666", json!(0.066666666)),
        ("Skipping-v0 --env-arg counts=[3] --allow-wrapper Skipping", json!(0.03)),
        ("Skipping-v0 --env-arg counts=[1,2] --allow-wrapper Skipping", Value::Null),
    ];
    for (run, (flags, period)) in cases.into_iter().enumerate() {
        workshop.run(&format!("{TRAIN}:{flags} --steps 64 --out {run}"));
        assert_eq!(workshop.json(&format!("policy inspect {run}"))["period_seconds"], period, "{flags}");
    }
    assert!(workshop.run("policy inspect 0").contains("period       unknown"));
    let header = workshop.run("policy export 0 --c");
    assert!(header.contains("period is unknown") && !header.contains("PERIOD_MICROSECONDS"));
    assert!(workshop.run("policy export 4 --c").contains("_PERIOD_MICROSECONDS 30000\n"));

    workshop.run("trainer --resume 0 --period 0.5 --force");
    assert_eq!(workshop.json("policy inspect 0")["period_seconds"], 0.5);
    workshop
        .fails("trainer --resume 3 --period 0.5", "the control period was 0.066666666 s, and is now 0.5 s");
    workshop.fails(&format!("{TRAIN}:Slider --period 0"), "`period` must be from");
    workshop.fails(&format!("{TRAIN}:Slider --env-arg metadata={{'period':'fast'}}"), "a number of seconds");
}

#[test]
fn gymnasiums_twins_of_native_environments_keep_their_periods() {
    use simulator::internal::{Interpreter, Setup, Task};
    let python = Some(repository(".tools/python/bin/python"));
    let interpreter = Interpreter { python, timeout: std::time::Duration::from_secs(60), copies: None };
    for id in ["CartPole-v1", "LunarLander-v3", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0"] {
        let twin = Task::open(&format!("gym:{id}"), Setup::default(), &interpreter, &drop).unwrap();
        assert_eq!(twin.spec().period, simulator::make(id).unwrap().spec().period, "{id}");
    }
}

/// The environment itself fails on any action that is not a member of its space.
#[test]
fn every_action_is_a_member_of_its_space() {
    let workshop = with_machines();
    for takes in ["discrete", "shifted"] {
        workshop.run(&format!("{TRAIN}:Slider --env-arg takes={takes} --steps 64 --out {takes}"));
    }
    let rows: String = (-20..=20).map(|speed| format!("0,{}\n", f64::from(speed) / 20.0)).collect();
    workshop.write("rows.csv", rows);
    let actions = |takes: &str| -> Vec<f64> {
        let result = workshop.json(&format!(
            "{TRAIN}:Pushed --env-arg takes={takes} --steps 4000 --learning-rate 0.01 --out {takes}"
        ));
        assert_ne!(result["gate"], "refused", "{takes}");
        let printed = workshop.run(&format!("policy run {takes} --input rows.csv"));
        printed.lines().map(|line| line.parse().unwrap()).collect()
    };
    let whole = actions("integer");
    assert!(whole.iter().all(|action| action.fract() == 0.0 && action.abs() <= 3.0), "{whole:?}");
    assert!(whole.contains(&3.0) && whole.contains(&-3.0), "{whole:?}");
    let largest = actions("float64").into_iter().map(f64::abs).fold(0.0, f64::max);
    assert!((0.0999..=0.1).contains(&largest), "{largest}");
}

#[test]
fn a_filter_over_a_tuple_keeps_the_names_of_what_it_keeps() {
    let workshop = with_machines();
    workshop.run(&format!("{TRAIN}:Filtered-v0 --steps 64 --out run"));
    let fields = &workshop.json("policy inspect run")["observations"];
    assert_eq!(fields.as_array().unwrap().len(), 1);
    assert_eq!([&fields[0]["name"], &fields[0]["unit"]], ["speed", "m/s"]);
}

const DIFFER: &str = "a used copy of the environment and a new one differ";

/// Returns a command's result, and whether it said that the environment's copies differ.
fn judged(workshop: &Workshop, line: &str) -> (Value, bool) {
    let output = end_to_end::succeed(&mut workshop.command(&format!("{line} --json")));
    (
        serde_json::from_slice(&output.stdout).unwrap(),
        String::from_utf8_lossy(&output.stderr).contains(DIFFER),
    )
}

/// A new copy's first episode returns -1.6, and a trained one's -32.
#[test]
fn a_curriculum_is_judged_at_its_trained_level_and_survives_resuming() {
    let workshop = with_machines();
    // Neither setting may depend on the length of the run, which changes on resume.
    let train = format!("{TRAIN}:Hardening --learning-rate-schedule none --held-noise-share 0");
    let (result, has_said) = judged(&workshop, &format!("{train} --steps 512 --threads 1 --out whole"));
    assert!(has_said && mean_return(&result) == -32.0 && result["float_mean_return"] == -32.0, "{result}");
    assert!(workshop.text("whole/evaluations.csv").lines().last().unwrap().contains("-32"));

    workshop.run(&format!("{train} --steps 192 --threads 2 --out parts"));
    assert!(!workshop.notes("trainer --resume parts --steps 512 --force").contains("did not replay"));
    assert_eq!(workshop.read("whole/model.policy"), workshop.read("parts/model.policy"));

    let (again, has_said) = judged(&workshop, "trainer --resume whole --force");
    assert!(has_said && mean_return(&again) == -32.0, "{again}");
    assert!(!workshop.path("whole/earlier-1.policy").exists());
}

#[test]
fn a_curriculum_that_no_attribute_shows_is_judged_on_the_training_copies() {
    let workshop = with_machines();
    for line in [&format!("{TRAIN}:Secretive --steps 512 --out run"), "trainer --resume run --force"] {
        let (result, has_said) = judged(&workshop, line);
        assert!(has_said && mean_return(&result) == -32.0, "{result}");
    }
}

#[test]
fn a_trace_of_earlier_episodes_is_no_curriculum() {
    assert!(!judged(&with_machines(), &format!("{TRAIN}:Traced --steps 512 --out run")).1);
}

/// Rewrites a checkpoint as one that does not record its interface.
fn forget_interface(workshop: &Workshop, path: &str) {
    let bytes = workshop.read(path);
    let mut metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
    metadata.remove("interface").unwrap();
    metadata.remove("checksum").unwrap();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.sort_by_key(|(name, view)| (view.dtype() == safetensors::Dtype::U8, name.clone()));
    let texts: std::collections::BTreeMap<_, _> = metadata.iter().collect();
    let parts = tensors.iter().map(|(name, view)| (name, view.data()));
    let parts = parts.chain(texts.into_iter().map(|(name, text)| (name, text.as_bytes())));
    let all: Vec<u8> = parts.flat_map(|(name, bytes)| [name.as_bytes(), bytes].concat()).collect();
    metadata.insert("checksum".into(), format!("\"{:016x}\"", xxhash_rust::xxh64::xxh64(&all, 0)));
    workshop.write(path, safetensors::serialize(tensors, Some(metadata)).unwrap());
}

#[test]
fn resuming_names_any_edit_to_the_interface_and_keeps_every_policy() {
    let workshop = with_machines();
    let source = workshop.text("machines.py").replace("dt=None", "dt=0.02");
    workshop.write("machines.py", &source);
    workshop.run(&format!("{TRAIN}:Slider --steps 64 --out run"));
    let first = workshop.read("run/model.policy");
    let edit = |old: &str, new: &str| {
        assert!(source.contains(old));
        workshop.write("machines.py", source.replace(old, new));
        // Python would reuse its cached bytecode after an edit of the same length within a second.
        std::fs::remove_dir_all(workshop.path("__pycache__")).ok();
    };
    let check_refusals = || {
        for (old, new, cause) in [
            (r#""position", "speed""#, r#""speed", "position""#, "`position`, is now `speed`"),
            (r#""m", "m/s""#, r#""mm", "m/s""#, "had the unit [m], and now has [mm]"),
            (
                "Box(-9, 9, (2,))",
                "Box(-9, 8, (2,))",
                "had the bounds -9 to 9, and now has the bounds -9 to 8",
            ),
            ("Box(-1, 1, (1,))", "Box(-5, 5, (1,))", "of the action, `action_0`, had the bounds -1 to 1"),
            ("dt=0.02", "dt=0.04", "the control period was 0.02 s, and is now 0.04 s"),
        ] {
            edit(old, new);
            workshop.fails("trainer --resume run --force", cause);
            assert_eq!(workshop.read("run/model.policy"), first);
        }
    };
    check_refusals();
    forget_interface(&workshop, "run/checkpoints/step-0000000064.safetensors");
    check_refusals();

    // The period of a run with no recorded interface may have been a frame rate. `--period` keeps it.
    edit("dt=0.02", "dt=None");
    let fingerprint = || workshop.json("policy inspect run")["fingerprint"].clone();
    let deployed = fingerprint();
    assert!(workshop.notes("trainer --resume run --force").contains("To keep it, pass --period 0.02"));
    assert_ne!(fingerprint(), deployed);
    assert_eq!(workshop.read("run/earlier-1.policy"), first);
    workshop.run("trainer --resume run --force --period 0.02 --steps 128");
    assert_eq!(fingerprint(), deployed);
    assert_eq!(workshop.read("run/earlier-1.policy"), first);
    assert!(workshop.path("run/earlier-2.policy").exists());
}

#[test]
fn the_engine_is_chosen_by_all_parameters() {
    let result = Workshop::default().json(
        "trainer --env CartPole-v1 --hidden 8 --memory lstm --memory-size 230 --envs 1 --rollout-steps 8 --steps 8 \
         --evaluation-episodes 1 --scored-episodes 1 --gate-steps 100 --weights int16 --force",
    );
    assert_eq!(result["engine"], "torch");
}

#[test]
fn a_native_environments_argument_is_trained_with_recorded_and_evaluated_with() {
    let workshop = end_to_end::Workshop::default();
    let train = "trainer --env Pendulum-v1 --steps 2048 --gate-steps 400 --scored-episodes 1 --force";
    workshop.run(&format!("{train} --env-arg g=2.5 --out run"));
    assert_eq!(workshop.json("policy inspect run")["env_setup"]["env_arg"], json!(["g=2.5"]));
    let play = |flags| workshop.json(&format!("policy eval run --episodes 2 {flags}"));
    assert_eq!(play(""), play("--env-arg g=2.5"));
    assert_ne!(play(""), play("--env-arg g=10"));
    workshop.fails(&format!("{train} --env-arg gravity=2"), "Pendulum-v1 has no argument `gravity`");
    workshop.fails("policy eval run --env-arg g=low", "`g` of Pendulum-v1 cannot be `low`");
}
