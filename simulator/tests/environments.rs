//! What every native environment promises. Parity with Gymnasium is tested in the `tests` package.

use rand::SeedableRng;
use rand_pcg::Pcg64;
use simulator::internal::{Batch, Setup, Task, Transitions, ids};
use simulator::{Env, Error, Step, make};

/// Every observation and step of one episode of random play.
fn random_episode(env: &mut dyn Env, seed: u64) -> Vec<(Vec<f32>, Step)> {
    let spec = env.spec();
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut observation = vec![0.0; spec.agents * spec.observations.len()];
    env.reset(seed, &mut observation).unwrap();
    let mut episode = vec![(observation.clone(), Step::default())];
    while !episode.last().unwrap().1.is_last() {
        let fields = (0..spec.agents).flat_map(|_| &spec.actions);
        let action: Vec<f32> = fields.map(|field| field.domain.sample(&mut rng)).collect();
        let step = env.step(&action, &mut observation).unwrap();
        episode.push((observation.clone(), step));
    }
    episode
}

#[test]
fn an_episode_depends_on_its_seed_and_not_on_earlier_episodes() {
    for id in ids() {
        let mut used = make(id).unwrap();
        let other = random_episode(used.as_mut(), 1);
        let fresh = random_episode(make(id).unwrap().as_mut(), 2);
        assert_eq!(random_episode(used.as_mut(), 2), fresh, "{id}");
        assert_ne!(other, fresh, "{id}");
    }
}

#[test]
fn both_lander_versions_name_one_task() {
    assert_eq!(make("LunarLander-v3").unwrap().spec(), make("LunarLander-v2").unwrap().spec());
}

#[test]
fn a_misspelt_id_gets_a_suggestion_and_a_strange_one_gets_the_nearest_few() {
    let message = |id| make(id).err().unwrap().to_string();
    assert!(message("lunarlandr").ends_with("did you mean `LunarLander-v2`?"));
    assert!(
        message("lander").ends_with("are LunarLander-v2, LunarLander-v3, LunarLanderContinuous-v2"),
        "{}",
        message("lander")
    );
    assert_eq!(message("zzz").matches(", ").count(), 2);
}

#[test]
fn an_action_outside_the_space_is_refused() {
    let mut env = make("CartPole-v1").unwrap();
    for action in [&[2.0][..], &[-1.0], &[0.5], &[f32::NAN], &[], &[0.0, 0.0]] {
        assert!(matches!(env.step(action, &mut [0.0; 4]), Err(Error::InvalidAction(_))), "{action:?}");
    }
}

#[test]
fn a_time_limit_truncates_and_does_not_terminate() {
    let mut env = make("CartPole-v1").unwrap();
    let mut observation = [0.0; 4];
    env.reset(0, &mut observation).unwrap();
    for elapsed in 1..=500 {
        let [position, velocity, angle, spin] = observation;
        let push = 0.1 * position + 0.3 * velocity + 3.0 * angle + spin > 0.0;
        let step = env.step(&[f32::from(push)], &mut observation).unwrap();
        assert_eq!((step.terminated, step.truncated), (false, elapsed == 500));
    }
}

#[test]
fn a_batch_gives_each_copy_its_own_episode_up_to_the_last_observation() {
    const COPIES: usize = 5;
    let mut batch = Batch::new((0..COPIES).map(|_| make("LunarLander-v2").unwrap()).collect());
    let mut alone: Vec<_> = (0..COPIES).map(|_| make("LunarLander-v2").unwrap()).collect();
    for (copy, env) in alone.iter_mut().enumerate() {
        env.reset(copy as u64, &mut [0.0; 8]).unwrap();
        batch.env(copy).reset(copy as u64, &mut [0.0; 8]).unwrap();
    }
    let actions = [0.0, 1.0, 2.0, 3.0, 0.0];
    let (mut observations, mut steps) = ([0.0; 8 * COPIES], [Step::default(); COPIES]);
    while !steps.iter().any(Step::is_last) {
        batch
            .step(Transitions { actions: &actions, observations: &mut observations, steps: &mut steps })
            .unwrap();
        for (copy, env) in alone.iter_mut().enumerate() {
            let mut expected = [0.0; 8];
            assert_eq!(env.step(&actions[copy..=copy], &mut expected).unwrap(), steps[copy]);
            assert_eq!(expected, observations[8 * copy..][..8]);
        }
    }
}

fn open(id: &str, arguments: &[&str]) -> Result<Task<'static>, Error> {
    let env_arg = arguments.iter().map(|&argument| argument.into()).collect();
    Task::native(id, Setup { env_arg, ..Setup::default() })
}

#[test]
fn a_pendulum_falls_in_proportion_to_its_gravity_argument() {
    let speed_gained = |arguments| {
        let mut env = open("Pendulum-v1", arguments).unwrap().make().unwrap();
        let [mut before, mut after] = [[0.0; 3]; 2];
        env.reset(3, &mut before).unwrap();
        env.step(&[0.0], &mut after).unwrap();
        after[2] - before[2]
    };
    let by_default = speed_gained(&[]);
    assert!(by_default.abs() > 0.1);
    assert_eq!(speed_gained(&["g=10"]), by_default);
    assert_eq!(speed_gained(&["g=0"]), 0.0);
    assert!((speed_gained(&["g=2.5"]) - by_default / 4.0).abs() < 1e-6);
}

#[test]
fn an_argument_that_the_environment_lacks_is_refused() {
    let message = |id, argument| open(id, &[argument]).err().unwrap().to_string();
    assert!(message("Pendulum-v1", "mass=2").ends_with("has no argument `mass`; did you mean `m`?"));
    for id in ids() {
        assert!(message(id, "no_such_key=2").contains(" no argument"), "{id}");
    }
}
