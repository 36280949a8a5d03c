//! Gymnasium's wrappers end up inside the policy file, or are refused.

use end_to_end::{Workshop, mean_return, python};

const WRAPPED: &str = "--python ./python --env gym:environments.py:Wrapped-v0 --env-arg";

#[test]
fn a_folded_policy_earns_what_its_network_does_behind_the_wrappers() {
    let workshop = Workshop::with_python();
    for by in [
        "rescale+rescale_action",
        "frozen+clip+stack+flatten+clip_action",
        "rescale+zero_stack+shaping+rescale_action+shaping+clip_action",
        "stack+frozen",
    ] {
        let expected: f64 =
            python("wrapped_agent.py", [by, workshop.path("net.onnx").to_str().unwrap(), "10"]);
        let float =
            mean_return(&workshop.json(&format!("policy eval net.onnx --episodes 10 {WRAPPED} by={by}")));
        assert!((float - expected).abs() < 1e-3, "{by}: {float} against {expected}");

        workshop.run(&format!(
            "policy import net.onnx -o net.policy --weights int16 --gate-steps 2000 {WRAPPED} by={by}"
        ));
        let play = |flags: &str| {
            mean_return(
                &workshop.json(&format!("policy eval net.policy --episodes 10 --python ./python {flags}")),
            )
        };
        assert!((play("") - expected).abs() < 0.05, "{by}: {} against {expected}", play(""));
        // Raw units go in and come out, so the file needs no wrapper.
        if !by.contains("shaping") {
            assert_eq!(play("--env gym:Pendulum-v1 --env-arg max_episode_steps=20"), play(""));
        }
    }
}

#[test]
fn a_policy_that_learns_behind_wrappers_flies_the_plain_task() {
    let workshop = Workshop::with_python();
    let outcome = workshop.json(&format!(
        "trainer {WRAPPED} by=normalize+clip+stack+rescale_action+normalize_reward --env-arg steps=200 \
         --steps 150000 --gamma 0.95 --initial-deviation 0.3 --learning-rate 3e-3 --normalize-observations false \
         --weights int16 --max-loss 50 --gate-steps 8000 --scored-episodes 30 --out run"
    ));
    let native = mean_return(&workshop.json("policy eval run/model.policy --env Pendulum-v1"));
    assert!(native > -400.0 && (mean_return(&outcome) - native).abs() < 100.0, "{native} and {outcome}");
    assert!(workshop.text("run/config.toml").contains("normalize_observations = true"));
}

#[test]
fn rewards_are_not_scaled_and_other_wrappers_work_as_they_do_in_gymnasium() {
    let workshop = Workshop::with_python();
    python::<f64>("wrapped_agent.py", ["flatten", workshop.path("net.onnx").to_str().unwrap(), "1"]);
    let score = |by: &str| {
        mean_return(&workshop.json(&format!("policy eval net.onnx --episodes 2 {WRAPPED} by={by}")))
    };
    assert_eq!(score("normalize_reward+clip_reward+shaping"), score("shaping"));
    assert_eq!(score("costly"), -300.0);
}

#[test]
fn a_wrapper_that_cannot_be_folded_is_refused_by_name_until_it_is_allowed() {
    let workshop = Workshop::with_python();
    for (by, name, side) in [
        ("doubling", "Doubling", "observations"),
        ("square", "TransformObservation", "observations"),
        ("damping", "Damping", "actions"),
    ] {
        let train = format!(
            "trainer {WRAPPED} by=rescale+{by}+stack --steps 2048 --weights int16 --gate-steps 200 --force --out {by}"
        );
        workshop.fails(&train, &format!("its wrapper {name} changes {side}"));
        assert!(!workshop.path(by).exists());
        workshop.run(&format!("{train} --allow-wrapper {name}"));
        assert!(workshop.run(&format!("policy inspect {by}/model.policy")).contains("history"));
        workshop.run(&format!("policy eval {by}/model.policy --python ./python --episodes 1"));
    }
    workshop.fails(
        &format!("trainer {WRAPPED} by=normalize+doubling --allow-wrapper Doubling"),
        "Make it the outer one",
    );
    workshop.fails(&format!("trainer {WRAPPED} by=stack --observation-history 2"), "already stacks frames");
    python::<f64>("wrapped_agent.py", ["normalize", workshop.path("net.onnx").to_str().unwrap(), "1"]);
    workshop.fails(
        &format!("policy import net.onnx -o net.policy {WRAPPED} by=normalize"),
        "starts with no statistics",
    );
}
