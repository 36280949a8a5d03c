//! BabyAI's settings, and a pair's networks against their exports.

use policy_toolchain::Silent;
use policy_toolchain::internal::{Agent, FloatAgent};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::tasks::babyai::Role;

use super::turns::Turns;
use super::*;
use crate::config::testing::{assert_are_valid_presets, assert_is_idle_only_in, layers, spec_of};
use crate::nn::distribution::mask_logits;
use crate::nn::oracle::{assert_close, both_engines, doubles, instantiate, training_outputs};
use crate::nn::{Init, Model, NetworkState, Rows};
use crate::tasks::REGISTRY;

#[test]
fn every_preset_is_a_valid_config() {
    assert_are_valid_presets(&REGISTRY.schema, BabyAi.presets(), &[spec_of("BabyAI-GoToObj-v0")]);
}

#[test]
fn the_film_network_has_no_use_for_hidden() {
    let level = &spec_of("BabyAI-GoToObj-v0");
    assert_is_idle_only_in(&REGISTRY.schema, "hidden=8", (level, "network=film"), (level, ""));
}

#[test]
fn a_pair_learns_on_what_it_played_and_each_export_plays_its_own_turns() {
    let [native, torch] = both_engines();
    for (settings, engine) in [
        ("memory=none", native),
        ("memory=none", torch),
        ("memory=lstm memory_size=9", native),
        ("memory=lstm memory_size=9", torch),
        ("memory=lstm memory_size=48 network=film", torch),
        ("memory=gru memory_size=40 network=film archimedean=true informed_sender=true", torch),
    ] {
        let spec = simulator::make("BabyAI-GoToObjLocked-v0").unwrap().spec();
        let words = format!("normalize_observations=false n=3 len_message=3 {settings}");
        let config = layers(&REGISTRY.schema, Some("ppo"), &words).resolve(&spec).unwrap();
        let dialogue = dialogue_of(&config, &spec);
        let mut rng = Pcg64::seed_from_u64(3);
        let turns = Turns::new(dialogue, &config.models()).unwrap();
        let mut state = NetworkState::untrained(turns.initial_parameters(Init::VALUE, &mut rng));
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.1..0.1));
        let mut network = instantiate(&turns, engine, &state);
        let mut agents =
            Role::BOTH.map(|role| FloatAgent::owning(turns.policy(role, &state.parameters).unwrap()));

        let mut env = config.env().options().open(spec.id.as_str().into(), &Silent).unwrap().make().unwrap();
        let spec = env.spec();
        let mut observation = vec![0.0; spec.observations.len()];
        let mut mask = vec![true; spec.mask_length()];
        let mut values = Vec::new();
        let mut hidden_states = Vec::new();
        let mut played = Vec::new();
        let mut hidden_state = vec![0.0; turns.hidden_state_size()];
        env.reset(5, &mut observation).unwrap();
        for _ in 0..40 {
            let mut row = vec![0.0; turns.outputs()];
            values.extend(&observation);
            hidden_states.extend(&hidden_state);
            network
                .advance(
                    Rows { hidden_state: &hidden_state.clone(), ..Rows::of(&observation) },
                    &mut row,
                    &mut hidden_state,
                )
                .unwrap();
            played.extend(&row);

            env.mask(&mut mask);
            mask_logits(&mut row, &mask);
            let mut rest = &row[..];
            let role = Role::BOTH[observation[0] as usize];
            let best = spec
                .actions
                .iter()
                .map(|field| doubles(rest.split_off(..field.domain.width()).unwrap()).argmax(0, false));
            let best: Vec<f32> = best.map(|choice| choice.double_value(&[]) as f32).collect();
            let own = dialogue.spec_of(role);
            let mut action = vec![0.0; best.len()];
            let action = &mut action[role as usize..][..own.actions.len()];
            agents[role as usize].act(&observation[1..][..own.observations.len()], None, action).unwrap();
            assert_eq!(*action, best[role as usize..][..action.len()], "{settings}");
            env.step(
                &Vec::from_iter(spec.actions.iter().map(|field| field.domain.sample(&mut rng))),
                &mut observation,
            )
            .unwrap();
        }
        // Only each agent's first row may read its memory.
        hidden_states[2 * turns.hidden_state_size()..].fill(9.0);
        let follows: Vec<bool> = (0..40).map(|row| row > 0).collect();
        let rows = Rows { hidden_state: &hidden_states, follows: &follows, ..Rows::of(&values) };
        assert_close(&training_outputs(&mut network, rows, 40), &doubles(&played), settings);
    }
}
