//! The public API for reading and evaluating a policy, on the shipped models.

use std::sync::atomic::{AtomicUsize, Ordering};

use policy_toolchain::{Environment, ErrorKind, EvaluateOptions, Observer, PolicyFile, Target, evaluate};

fn shipped(id: &str) -> PolicyFile {
    PolicyFile::read(format!("{}/../models/{id}.policy", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn options<'a>(change: impl FnOnce(&mut EvaluateOptions<'a>)) -> EvaluateOptions<'a> {
    let mut options = EvaluateOptions::default();
    options.episodes = 4;
    change(&mut options);
    options
}

#[test]
fn an_id_a_factory_and_the_policys_own_environment_give_the_same_episodes() {
    let policy = shipped("Pendulum-v1");
    let make = || simulator::make("Pendulum-v1");
    let [own, by_id, by_factory] = [None, Some("Pendulum-v1".into()), Some(Environment::Factory(&make))]
        .map(|env| evaluate(&policy, &options(|options| options.env = env)).unwrap());
    assert!(own.mean_return > -400.0, "{own}");
    assert_eq!([&by_id, &by_factory], [&own; 2]);
    let later = evaluate(&policy, &options(|options| options.seed = 1)).unwrap();
    assert_eq!(later.returns[..3], own.returns[1..]);
}

#[test]
fn arguments_conditions_and_the_target_take_effect() {
    let policy = shipped("Pendulum-v1");
    let plain = evaluate(&policy, &options(|_| {})).unwrap();
    let heavy = options(|options| options.env_options.env_arg.push("g=30".into()));
    let late = options(|options| options.env_options.action_delay = Some(10));
    for harder in [heavy, late] {
        assert!(evaluate(&policy, &harder).unwrap().mean_return < plain.mean_return - 100.0);
    }
    let in_floats = evaluate(&policy, &options(|options| options.target = Target::Tract)).unwrap();
    assert_ne!(in_floats.trajectory_hash, plain.trajectory_hash);
    assert!((in_floats.mean_return - plain.mean_return).abs() < 20.0);
}

#[test]
fn each_failure_has_its_kind() {
    let policy = shipped("CartPole-v1");
    let empty = tempfile::tempdir().unwrap();
    let without_firmware = options(|options| {
        options.target = "qemu:cortex-m4".parse().unwrap();
        options.firmware_folder = Some(empty.path().into());
    });
    for (options, kind, cause) in [
        (options(|options| options.episodes = 0), ErrorKind::InvalidInput, "`episodes` must be"),
        (options(|options| options.env_options.period = Some(-1.0)), ErrorKind::InvalidInput, "`period`"),
        (options(|options| options.env_options.env_arg.push("x=1".into())), ErrorKind::InvalidInput, "x"),
        (options(|options| options.env = Some("CartPole".into())), ErrorKind::Environment, "did you mean"),
        (options(|options| options.env = Some("Acrobot-v1".into())), ErrorKind::Environment, "does not fit"),
        (
            options(|options| options.target = Target::Qemu { core: "z80".into() }),
            ErrorKind::InvalidInput,
            "unknown target",
        ),
        (without_firmware, ErrorKind::Device, "cortex-m4.elf"),
    ] {
        let error = evaluate(&policy, &options).unwrap_err();
        assert!(
            error.kind() == kind && format!("{error:#}").contains(cause),
            "{:?}: {error:#}",
            error.kind()
        );
    }
}

#[test]
fn an_observer_stops_the_work_between_episodes() {
    struct Impatient(AtomicUsize);

    impl Observer for Impatient {
        fn should_stop(&self) -> bool {
            self.0.fetch_add(1, Ordering::Relaxed) >= 2
        }
    }

    for target in [Target::Host, Target::Tract] {
        let observer = Impatient(AtomicUsize::new(0));
        let options = options(|options| {
            options.target = target;
            options.observer = &observer;
        });
        assert_eq!(evaluate(&shipped("Pendulum-v1"), &options).unwrap_err().kind(), ErrorKind::Interrupted);
    }
}

#[test]
fn a_policy_is_written_whole_and_never_over_another_kind_of_file() {
    let folder = tempfile::tempdir().unwrap();
    let policy = PolicyFile::from_bytes(shipped("CartPole-v1").bytes()).unwrap();
    policy.write(folder.path().join("model.policy")).unwrap();
    assert_eq!(PolicyFile::read(folder.path()).unwrap().bytes(), policy.bytes());

    let notes = folder.path().join("notes.txt");
    std::fs::write(&notes, "mine").unwrap();
    assert_eq!(policy.write(&notes).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(std::fs::read(&notes).unwrap(), b"mine");
}
