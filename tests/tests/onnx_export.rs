//! Compares `model.onnx` with the outputs that the engine stored in the checkpoint.

use end_to_end::{Workshop, largest_difference, python};
use policy_toolchain::internal::OnnxModel;

#[test]
fn tract_and_onnxruntime_give_the_outputs_of_the_engine() {
    for (flags, inputs, steps) in [
        ("--env LunarLander-v2 --engine torch --activation relu", 8, 65536),
        ("--env LunarLander-v2 --engine torch --activation tanh", 8, 65536),
        ("--env LunarLander-v2 --engine native --activation tanh", 8, 65536),
        ("--env Pendulum-v1 --engine native --algo sac --envs 16", 3, 4096),
    ] {
        let workshop = Workshop::default();
        workshop.run(&format!(
            "trainer {flags} --steps {steps} --gate-steps 200 --scored-episodes 1 --force --out run"
        ));
        let [observations, expected] = ["example.observations", "example.outputs"]
            .map(|name| workshop.tensor(&format!("run/checkpoints/step-{steps:010}.safetensors"), name));
        assert!(expected.iter().any(|output| output.abs() > 0.5), "the network must have learned something");

        let model = OnnxModel::load(&workshop.read("run/model.onnx"), inputs).unwrap();
        let tract: Vec<f32> =
            observations.chunks(inputs).flat_map(|row| model.run(row).unwrap().remove(1)).collect();
        let rows = serde_json::to_string(&observations.chunks(inputs).collect::<Vec<_>>()).unwrap();
        let onnxruntime: Vec<f32> =
            python("onnxruntime_outputs.py", [workshop.path("run/model.onnx"), rows.into()]);
        let differences = [&tract, &onnxruntime].map(|found| largest_difference(found, &expected));
        println!("{flags}: largest differences in tract and onnxruntime {differences:?}");
        assert!(differences.iter().all(|&difference| difference <= 1e-5));
    }
}
