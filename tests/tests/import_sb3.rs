//! Tests importing Stable-Baselines3's agents, and files that only claim to be policies.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use end_to_end::{Workshop, built, mean_return, python, python_script, succeed};

const EPISODES: &str = "12";

#[test]
fn every_algorithm_earns_what_it_does_in_stable_baselines3() {
    let workshop = Workshop::with_python();
    let agents: BTreeMap<String, (String, f64)> =
        python("sb3_agents.py", [workshop.path(""), EPISODES.into()]);
    assert_eq!(agents.len(), 11);
    for (name, (flags, expected)) in &agents {
        let float = mean_return(
            &workshop
                .json(&format!("policy eval {name}.zip {flags} --python ./python --episodes {EPISODES}")),
        );
        assert!((float - expected).abs() < 0.01, "{name}: {float} against {expected}");
        let notes = workshop.notes(&format!(
            "policy import {name}.zip {flags} --python ./python --weights int16 --gate-steps 3000 -o {name}.policy"
        ));
        assert!(!notes.contains("seems to be missing"), "{name}: {notes}");
        let quantized = mean_return(
            &workshop.json(&format!("policy eval {name}.policy --python ./python --episodes {EPISODES}")),
        );
        assert!(
            (quantized - expected).abs() <= 0.02 * expected.abs(),
            "{name}: {quantized} against {expected}"
        );
    }
    workshop
        .fails("policy eval normalized.zip --env Pendulum-v1 --episodes 1", "normaliser seems to be missing");
    assert!(!workshop.path("executed").exists(), "a pickle was run");

    for (arguments, cause) in [
        ("ppo.zip --env Pendulum-v1", "takes 4 inputs, and Pendulum-v1 observes 3"),
        ("ppo.zip --env CartPole-v1 --normalize normalized.pkl", "has statistics of 3 values"),
        ("ppo.zip --env CartPole-v1 --normalize lander.policy", "holds no pickle"),
        ("normalized_stack.zip --env Pendulum-v1 --normalize none", "pass --observation-history"),
        (
            "normalized_stack.zip --env Pendulum-v1 --normalize normalized_stack.pkl",
            "--observation-history 3",
        ),
    ] {
        workshop.fails(&format!("policy import {arguments} -o out.policy"), cause);
    }
    bad_files_are_refused_in_little_memory(&workshop);
}

fn bad_files_are_refused_in_little_memory(workshop: &Workshop) {
    succeed(python_script("bad_files.py").args([workshop.path(""), workshop.path("ppo.zip")]));
    let (agent, statistics) = (workshop.read("ppo.zip"), workshop.read("normalized.pkl"));
    workshop.write("short.zip", &agent[..agent.len() / 2]);
    workshop.write("short.pkl", &statistics[..statistics.len() / 2]);
    for (file, start) in [("vast.onnx", ""), ("vast.tflite", "\0\0\0\0TFL3")] {
        workshop.write(file, start);
        std::fs::File::options().write(true).open(workshop.path(file)).unwrap().set_len(1 << 32).unwrap();
    }
    for (file, cause) in [
        ("short.zip", "cut short"),
        ("normalized.zip --normalize short.pkl", "cut short"),
        ("vast.onnx", "over the limit of 32 MiB"),
        ("bomb.zip", "over the limit of 128 MiB"),
        ("large_member.zip", "past the limit of 32 MiB"),
        ("lying_bomb.zip", "`policy.pth`"),
        ("huge_tensor.zip", "declares the shape [1048576, 1048576]"),
        ("huge_weights.onnx", "declares the shape [2147483648, 2147483648]"),
        ("missing_weights.onnx", "holds 80 bytes"),
        ("huge_input.onnx", "the limit is 8192 values"),
        ("huge_constant.onnx", "would grow past the limit"),
        ("huge_expansion.onnx", "would grow past the limit"),
        ("loop.onnx", "nothing before it makes"),
        ("huge_padding.onnx", "limit"),
        ("doubling.onnx", "limit"),
        ("huge_old_tensor.zip", "declares the shape [1048576, 1048576]"),
        ("bomb.pt --python ./python", "over the limit of 128 MiB"),
        ("vast.tflite", "over the limit of 32 MiB"),
        ("huge_weights.tflite", "limit"),
        ("huge_input.tflite", "limit"),
        ("huge_padding.tflite", "limit"),
        ("long.tflite", "the limits are 2000"),
        ("shared_weights.tflite", "limit"),
        ("many_operands.tflite", "limit"),
    ] {
        // The limits are on address space and on processor time, which other tests do not disturb.
        let line = format!(
            "ulimit -v {}; ulimit -t 1; exec \"$0\" import {file} --env CartPole-v1 -o out.policy",
            200 << 10
        );
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", &line])
            .arg(built("policy"))
            .current_dir(workshop.path(""))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && stderr.contains(cause),
            "{file}: {}\n{stderr}",
            output.status
        );
    }
    assert!(!workshop.path("out.policy").exists());
}
