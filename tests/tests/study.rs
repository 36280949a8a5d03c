//! Tests the objective study's command line: its config file, its shared log, and TensorBoard.

use std::collections::BTreeMap;
use std::process::Stdio;

use end_to_end::{Workshop, python};

const BRIEF: &str = "trainer -e Pendulum-v1 --steps 2048 --force";
const HEADER: &str = "Episode,Env,TotalEnvInteracts,AvgEpRet,SurrObj,EntCoef,Seed";
const YAML: &str = "hyperparams:
  mujoco:
    timestep: 1000
    horizon: 250
    stepsize: 0.002
    num_epochs: 2
    minibatch_size: 50
    gamma: 0.9
    lambd: 0.8
    eps: 0.3
    kl_target: 0.02
  mine:
    timestep: 500
";

/// Returns one column of a run's log.
fn logged(workshop: &Workshop, file: &str, name: &str) -> Vec<f32> {
    let text = workshop.text(file);
    let column = text.lines().next().unwrap().split(',').position(|cell| cell == name).unwrap();
    text.lines().skip(1).map(|line| line.split(',').nth(column).unwrap().parse().unwrap()).collect()
}

#[test]
fn the_studys_flags_and_file_set_our_keys() {
    let workshop = Workshop::default();
    workshop.write("ppo.yaml", YAML);
    let outcome = workshop.json(
        "trainer -e Pendulum-v1 -c ppo.yaml --hyperparams mujoco --surrogate-objective kl-penalty --ent-coef 0.2 \
         --n-actors 2 --seed 4 --log-dir log --log-interval 2 --model-save-path saved/my.policy --render --force",
    );
    let folder = outcome["run_dir"].as_str().unwrap();
    assert!(folder.starts_with("log/Pendulum-v1"), "{folder}");
    let stored = workshop.text(&format!("{folder}/config.toml"));
    let expected = "steps = 1000, rollout_steps = 250, learning_rate = 0.002, epochs = 2, batch_size = 50, gamma = 0.9, \
        gae_lambda = 0.8, clip_range = 0.3, kl_target = 0.02, entropy_bonus = 0.2, envs = 2, activation = \"tanh\"";
    for line in expected.split(", ") {
        assert!(stored.lines().any(|stored| stored == line), "no `{line}` in\n{stored}");
    }
    assert_eq!(logged(&workshop, &format!("{folder}/log.csv"), "steps"), [1000.0]);
    assert_eq!(workshop.read("saved/my.policy"), workshop.read(&format!("{folder}/model.policy")));
    assert_eq!(workshop.json("trainer -e Pendulum-v1 -c ppo.yaml --hyperparams mine --force")["steps"], 500);
}

#[test]
fn configs_as_people_save_them_give_the_same_run() {
    let workshop = Workshop::default();
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let flat = "Steps = 1_000\r\nHORIZON = 2.5e2\r\nlearning-rate = '2e-3'\r\n\r\nepochs = 2\r\nbatch_size = 50\r\n\
        gamma = 0.9\r\nlambd = 0.8\r\neps = 0.3\r\nkl_target = 0.02\r\nalgo = 'PPO'";
    let files = [
        ("clean.yaml", YAML.into()),
        ("windows.YML", format!("\u{feff}# Mine\r\n\r\n{}", YAML.replace('\n', "\r\n")).into()),
        ("wide.yaml", utf16(YAML)),
        ("powers.yaml", YAML.replace("1000", "1e3").replace("0.002", "2e-3").into()),
        (
            "spaced.yaml",
            YAML.replace("1000", "1_000").replace("mujoco", "MuJoCo").replace("gamma", "Gamma").into(),
        ),
        (
            "dumped.yaml",
            YAML.replace("    eps", "    stop_at_return: null\n    hidden: [6.4e1, 64]\n    eps").into(),
        ),
        ("flat.toml", flat.into()),
        ("flat.yaml", flat.replace(" =", ":").into()),
    ];
    let configs = files.map(|(name, bytes): (&str, Vec<u8>)| {
        workshop.write(name, bytes);
        workshop
            .run(&format!("trainer -e Pendulum-v1 -c {name} --hyperparams mujoco --force --out {name}-run"));
        workshop.text(&format!("{name}-run/config.toml"))
    });
    assert!(configs.iter().all(|config| *config == configs[0]), "{configs:#?}");
}

#[test]
fn a_mistake_in_a_config_is_named_with_its_line() {
    let workshop = Workshop::default();
    for (wrong, right, cause) in [
        ("gamma: 0,9", "gamma: 0.9", "line 8: `gamma` cannot be \"0,9\""),
        ("gamma: 9", "gamma: 0.9", "line 8 of ppo.yaml: `gamma` must be from 0 to 1"),
        ("gama: 0.9", "gamma: 0.9", "line 8: unknown config key `gama`; did you mean `gamma`?"),
        ("steps: 7", "gamma: 0.9", "line 8: `steps` is set twice"),
        ("timestep: 1,000", "timestep: 1000", "line 3: `timestep` cannot be"),
        ("timestep: 10.5", "timestep: 1000", "line 3: `timestep` cannot be 10.5"),
        ("other:", "mujoco:", "no `mujoco` under `hyperparams`, only mine, other"),
    ] {
        workshop.write("ppo.yaml", YAML.replace(right, wrong));
        workshop.fails("trainer -e Pendulum-v1 -c ppo.yaml --hyperparams mujoco", cause);
    }
    workshop.fails("trainer -e Pendulum-v1 -c ppo.yaml", "choose one of mine, other with --hyperparams");
    workshop.write("comma.toml", "seed = 2\ngamma = 0,9");
    workshop.fails("trainer -e Pendulum-v1 -c comma.toml", "line 2");
    assert!(!workshop.path("runs").exists());
}

#[test]
fn the_penalty_follows_the_measured_divergence_unless_it_is_fixed() {
    let workshop = Workshop::default();
    let [(divergences, adaptive), (_, fixed)] = ["kl-penalty", "fixed-kl"].map(|objective| {
        let flags = "--preset mujoco --steps 10000 --horizon 250 --kl-coefficient 4 --stepsize 0.003 --force";
        workshop.run(&format!(
            "trainer -e Pendulum-v1 {flags} --surrogate-objective {objective} --out {objective}"
        ));
        ["kl", "kl_coefficient"].map(|name| logged(&workshop, &format!("{objective}/log.csv"), name)).into()
    });
    assert!(fixed.iter().chain(&adaptive[..1]).all(|&coefficient: &f32| coefficient == 4.0));
    let factors: Vec<f32> = adaptive.windows(2).map(|pair| pair[1] / pair[0]).collect();
    for (&divergence, &factor) in divergences.iter().zip(&factors) {
        assert_eq!(factor, 2f32.powi(i32::from(divergence > 0.015) - i32::from(divergence < 0.01 / 1.5)));
    }
    assert!([0.5, 1.0, 2.0].iter().all(|factor| factors.contains(factor)), "{factors:?}");
}

#[test]
fn many_runs_add_to_one_file_at_once() {
    let workshop = Workshop::default();
    let start = |seed| {
        let line = format!(
            "{BRIEF} --seed {seed} --n-actors 1 --horizon 256 --ent-coef 0.1 --log-csv-path logs/all.csv"
        );
        workshop.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    assert!([1, 2, 3, 4, 5, 6].map(start).iter_mut().all(|child| child.wait().unwrap().success()));
    let text = workshop.text("logs/all.csv");
    let rows: Vec<Vec<&str>> = text.lines().skip(1).map(|line| line.split(',').collect()).collect();
    assert!(text.starts_with(HEADER) && rows.len() == 6 * 8, "{text}");
    for (row, (number, run)) in
        rows.iter().zip(rows.chunks(8).flat_map(|run| (1..=8).map(move |number| (number, run))))
    {
        let expected = format!("{number},Pendulum-v1,{},{},clipping,0.1,{}", 256 * number, row[3], run[0][6]);
        assert!(row.join(",") == expected && row[3].parse::<f32>().unwrap() < -100.0, "{row:?}");
    }
}

#[test]
fn a_shared_file_that_was_saved_again_is_continued_or_refused() {
    let (workshop, line) =
        (Workshop::default(), format!("{BRIEF} --envs 1 --horizon 2048 --log-csv-path all.csv"));
    let other = HEADER.replace(',', ";");
    workshop.write("all.csv", &other);
    workshop.fails(&line, "line 1 is not");
    assert!(workshop.text("all.csv") == other && !workshop.path("runs").exists());
    workshop.write("all.csv", format!("\u{feff}{HEADER}\r\n1,Pendulum-v1,2048,-5,clipping,0,9"));
    workshop.run(&line);
    assert_eq!(workshop.json("trainer plot --learning-curve-csv all.csv")["lines"][0]["seeds"], 2);
}

#[test]
fn a_resumed_run_adds_only_its_new_rows_and_its_label_stays_text() {
    let (workshop, outputs) = (Workshop::default(), "--log-csv-path all.csv --label =1+1");
    workshop.run(&format!("{BRIEF} --algo PPO --envs 1 --horizon 1_024 --out run {outputs}"));
    workshop.run(&format!("trainer --resume run --steps 3072 --force {outputs}"));
    assert_eq!(logged(&workshop, "all.csv", "TotalEnvInteracts"), [1024.0, 2048.0, 3072.0]);
    assert_eq!(workshop.text("all.csv").matches(",'=1+1,").count(), 3);
    workshop.fails(&format!("{BRIEF} {outputs} --model-save-path all.csv"), "name the same file");
}

#[test]
fn a_warm_up_logs_no_losses_and_is_not_taken_for_training() {
    let workshop = Workshop::default();
    let notes = workshop.notes("trainer -e Pendulum-v1 --algo sac --steps 100 --force --out run");
    assert!(notes.contains("has learned nothing") && workshop.text("run/log.csv").ends_with(",,,,\n"));
}

#[test]
fn tensorboard_reads_what_the_logs_hold_across_a_resume() {
    let workshop = Workshop::default();
    workshop.run(&format!("{BRIEF} --envs 2 --horizon 256 --evaluate-every 1000 --tb --out run"));
    workshop.run("trainer --resume run --steps 4096 --force");
    let scalars: BTreeMap<String, Vec<(f32, f32)>> = python("tensorboard_scalars.py", [workshop.path("run")]);
    for (group, file, name, rows) in [
        ("train", "run/log.csv", "mean_return", 8),
        ("train", "run/log.csv", "clip_fraction", 8),
        ("evaluation", "run/evaluations.csv", "mean_return", 4),
    ] {
        let expected: Vec<_> =
            logged(&workshop, file, "steps").into_iter().zip(logged(&workshop, file, name)).collect();
        assert_eq!((&scalars[&format!("{group}/{name}")], rows), (&expected, expected.len()));
    }
}
