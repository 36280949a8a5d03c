//! Checks what GRADER knows at first, what it discovers, and how it plans.

use policy_toolchain::Silent;
use policy_toolchain::internal::{EnvFlags, FloatAgent};
use simulator::internal::Task;
use simulator::tasks::chemistry::ID;

use super::*;
use crate::config::testing::layers;
use crate::tasks::REGISTRY;

const GRAPHS: [&str; 4] = ["chain", "collider", "jungle", "full"];

/// Returns an agent that has played some episodes. `settings` are `KEY=VALUE` words.
fn after(episodes: u64, settings: &str) -> (Grader, Task<'static>) {
    let layers = layers(&REGISTRY.schema, Some("grader"), settings);
    let task = layers.untuned().unwrap().get::<EnvFlags>().options().open(ID.into(), &Silent).unwrap();
    let config = layers.resolve(task.spec()).unwrap();
    let mut rng = Pcg64::seed_from_u64(1);
    let make = |_| Ok(vec![task.adapter().adapt(task.make()?)]);
    let mut played = VecEnv::new(make, 1, 1, &mut rng).unwrap();
    let engine_request = config.run().engine_request();
    let mut grader = Grader::new(Context {
        config: config.for_algorithm(),
        spec: played.spec(),
        setup: task.setup().clone(),
        engine: engine_request.choose(Work::default(), &Silent).unwrap(),
        engine_request,
        rng,
        observer: &Silent,
    })
    .unwrap();
    while played.finished() < episodes {
        grader.iterate(&mut played).unwrap();
    }
    (grader, task)
}

fn success(agent: &(impl Agent + Clone + Sync), task: &Task, episodes: u64) -> f64 {
    Score::new(&play_all(&|| task.make(), agent, 0..episodes).unwrap()).mean_return
}

#[test]
fn with_no_data_neither_the_agent_nor_its_search_beats_random_play() {
    for graph in GRAPHS {
        let (grader, task) = after(0, &format!("graph={graph}"));
        let random = success(&FloatAgent::new(&grader.policy().unwrap()).disturbed(1.0), &task, 2000);
        let search = Planner::new(grader.model.clone(), grader.settings.clone(), 0.0);
        for planner in [grader.planner(), search] {
            let found = success(&planner, &task, 2000);
            assert!(found <= random + 0.02, "{graph}: {found} against {random}");
        }
    }
}

#[test]
fn only_the_oracle_starts_with_anything_of_the_true_graph() {
    for kind in ["causal", "full", "mlp", "oracle"] {
        let [chain, collider] =
            ["chain", "collider"].map(|graph| after(0, &format!("graph={graph} grader_model={kind}")).0);
        assert_eq!(chain.graph().0 != collider.graph().0, kind == "oracle", "{kind}");
        assert_eq!(chain.graph().0.pairs().len() == 20, kind == "full" || kind == "mlp", "{kind}");
    }
}

#[test]
fn only_conditional_tests_find_a_graph_whose_objects_are_shuffled() {
    for graph in GRAPHS {
        let wrong_edges = |settings: &str| {
            let (grader, task) = after(42, &format!("graph={graph} exploration=1 fit_epochs=1 {settings}"));
            grader.graph().0.distance(&task.setup().tasks.chemistry.world.unwrap().edges())
        };
        assert_eq!(wrong_edges("shuffle_objects=true"), 0, "{graph}");
        assert!(wrong_edges("shuffle_objects=true discovery=marginal") > 0, "{graph}");
    }
}

#[test]
fn shooting_reaches_goals_in_a_model_of_changes() {
    let settings = "objects=3 colours=3 planner=shooting candidates=100 plan_steps=3 prediction=change";
    let (grader, task) = after(60, &format!("{settings} validation_share=0.3"));
    assert!(success(&grader.planner(), &task, 100) >= 0.9);
}

#[test]
fn an_objects_network_hears_only_of_its_parents() {
    for network in ["mlp engine=native", "gru engine=torch"] {
        let (grader, _) = after(0, &format!("grader_model=oracle prediction=change node_network={network}"));
        let size = grader.model.size;
        let predict = |second: u8| {
            let mut state = Colours::default();
            state[1] = second;
            let row = model::one_hot(size, &state).chain(model::hot(size.actions(), size.colours));
            grader.model.predict(&row.collect::<Vec<_>>()).unwrap()
        };
        let [plain, other] = [0, 3].map(predict);
        let differs = plain.chunks(size.colours).zip(other.chunks(size.colours)).map(|(a, b)| a != b);
        assert_eq!(differs.collect::<Vec<_>>(), [false, true, true, false, false], "{network}");
    }
}
