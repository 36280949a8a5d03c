//! Tests `trainer`'s settings, results and errors.

use end_to_end::{Workshop, built};
use object::read::elf::{Dyn, ElfFile64};

const BRIEF: &str = "trainer --env CartPole-v1 --steps 2048";

#[test]
fn a_default_run_solves_cart_pole_and_fills_its_folder() {
    let workshop = Workshop::default();
    let outcome = workshop.json("trainer --env CartPole-v1");
    for key in ["mean_return", "float_mean_return"] {
        assert!(outcome[key].as_f64().unwrap() >= 475.0, "{outcome}");
    }
    assert!(outcome["train_seconds"].as_f64().unwrap() > 0.0 && outcome["engine"].is_string());
    assert_eq!(
        (&outcome["device"], &outcome["gate"], &outcome["steps"]),
        (&"cpu".into(), &"passed".into(), &200_000.into())
    );
    for name in [
        "config.toml",
        "log.csv",
        "evaluations.csv",
        "checkpoints/best.safetensors",
        "curve.svg",
        "model.onnx",
        "quantization.json",
    ] {
        assert!(
            workshop.read(&format!("{}/{name}", outcome["run_dir"].as_str().unwrap())).len() > 100,
            "{name}"
        );
    }
    let score = workshop.json(&format!("policy eval {}", outcome["policy"].as_str().unwrap()));
    assert!(score["mean_return"].as_f64().unwrap() >= 475.0);
}

#[test]
fn stop_at_return_ends_a_run_early() {
    let outcome = Workshop::default().json("trainer --env CartPole-v1 --stop-at-return 200");
    assert!(
        outcome["steps"].as_u64().unwrap() < 100_000 && outcome["mean_return"].as_f64().unwrap() >= 200.0,
        "{outcome}"
    );
}

#[test]
fn flags_win_over_set_and_set_over_a_file() {
    let workshop = Workshop::default();
    workshop.write(
        "mine.toml",
        "\u{feff}env = 'CartPole-v1'\r\nsteps = 1e3\r\nepochs = 1\r\nenvs = 1\r\nseed = 1\r\n",
    );
    workshop.run("trainer --config mine.toml --seed 3 --set seed=2 --set envs=2 --set hidden=8,4 --set gamma=.5 --out run");
    let resolved = String::from_utf8(workshop.read("run/config.toml")).unwrap();
    for line in [
        "steps = 1000",
        "epochs = 1",
        "envs = 2",
        "seed = 3",
        "hidden = [8, 4]",
        "gamma = 0.5",
        "gae_lambda = 0.9",
    ] {
        assert!(resolved.lines().any(|stored| stored == line), "no `{line}` in\n{resolved}");
    }
    workshop.run("trainer --config run/config.toml --out again");
    assert_eq!(workshop.read("again/model.policy"), workshop.read("run/model.policy"));
}

#[test]
fn a_mistake_gets_its_cause_and_leaves_no_folder() {
    let workshop = Workshop::default();
    workshop.write("typo.toml", "entropy_bonsu = 0.1");
    workshop.write("lives.toml", "episodic_life = true");
    workshop.write("newer.toml", "version = 99");
    workshop.fails("trainer --env LunarLandr-v2", "did you mean `LunarLander-v2`?");
    workshop.fails("trainer --seed 1", "pass --env");
    workshop.fails("trainer --resume nowhere", "no run to resume");
    for (flags, cause) in [
        ("--set learning_rat=0.1", "did you mean `learning_rate`?"),
        ("--config typo.toml", "did you mean `entropy_bonus`?"),
        ("--config newer.toml", "version 99"),
        ("--preset ppo-CartPol", "did you mean `ppo-CartPole-v1`?"),
        ("--set epochs=many", "`epochs` cannot be \"many\""),
        ("--set gamma=1.5", "`gamma` must be from 0 to 1"),
        ("--set rollout_steps=1e9", "`rollout_steps` times `envs`"),
        ("--device cuda:99", "no CUDA device 99"),
        ("--engine native --device cuda", "runs on the CPU only"),
        ("--set tau=0.1", "`tau` means nothing to ppo"),
        ("--agent grader", "These do, with --algo: ppo, a2c, dqn, vpg, sac"),
        ("--algo a2c --batch-size 8", "`batch_size` means nothing to a2c"),
        ("--gsde true", "`gsde` needs continuous actions"),
        ("--kl-target 0.01", "`kl_target` does nothing under clipping"),
        ("--set initial_deviation=0.5", "`initial_deviation` does nothing for the discrete actions"),
        ("--config lives.toml", "line 1 of lives.toml: `episodic_life` does nothing in CartPole-v1"),
        ("--model-save-path .", "is a folder"),
    ] {
        workshop.fails(&format!("{BRIEF} {flags}"), cause);
    }
    assert!(!workshop.path("runs").exists());
}

#[test]
fn a_stored_setting_that_does_nothing_stops_no_run_and_few_updates_are_named() {
    let workshop = Workshop::default();
    workshop
        .write("stored.toml", "version = 1\nkl_target = 0.02\nkl_coefficient = 2.0\nepisodic_life = true");
    let notes = workshop.notes(&format!("{BRIEF} --config stored.toml --force --out run"));
    assert!(notes.contains("2048 steps give the policy only 2 updates"), "{notes}");
    workshop.run("trainer --resume run --kl-target 0.02 --set kl_coefficient=2 --force");
    workshop.fails("trainer --config run/config.toml --kl-target 0.02", "`kl_target` does nothing");
}

#[test]
fn a_buffer_that_cannot_fit_is_refused_with_its_size() {
    let workshop = Workshop::default();
    workshop.fails("trainer --env Pendulum-v1 --algo sac --buffer-size 1e12", "(32.74 TiB)");
    assert!(!workshop.path("runs").exists());
}

#[test]
fn both_algorithms_swing_the_pendulum_up() {
    let workshop = Workshop::default();
    for algorithm in ["ppo", "sac"] {
        let outcome = workshop.json(&format!("trainer --env Pendulum-v1 --algo {algorithm}"));
        assert!(outcome["mean_return"].as_f64().unwrap() >= -180.0, "{outcome}");
        assert_eq!((&outcome["engine"], &outcome["gate"]), (&"native".into(), &"passed".into()));
    }
}

#[test]
fn each_run_gets_a_folder_of_its_own() {
    let workshop = Workshop::default();
    assert_ne!(workshop.json(BRIEF)["run_dir"], workshop.json(BRIEF)["run_dir"]);
}

#[test]
fn short_help_fits_one_screen() {
    assert!(Workshop::default().run("trainer -h").lines().count() <= 32);
}

#[test]
#[cfg(target_os = "linux")]
fn the_binary_keeps_cuda_whenever_its_libtorch_has_it() {
    let binary = std::fs::read(built("trainer")).unwrap();
    let elf = ElfFile64::<object::Endianness>::parse(&binary[..]).unwrap();
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let (entries, strings) = sections.dynamic(endian, &binary[..]).unwrap().unwrap();
    let strings = sections.strings(endian, &binary[..], strings).unwrap();
    let named = |tag: u32| {
        let entries = entries.iter().filter(move |entry| entry.tag32(endian) == Some(tag));
        entries.map(|entry| str::from_utf8(entry.string(endian, strings).unwrap()).unwrap())
    };
    let libraries = std::path::Path::new(named(object::elf::DT_RUNPATH).next().unwrap());
    let keeps_cuda = named(object::elf::DT_NEEDED).any(|name| name == "libtorch_cuda.so");
    assert_eq!(keeps_cuda, libraries.join("libtorch_cuda.so").exists());
}
