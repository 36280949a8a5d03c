use std::hint::black_box;

use end_to_end::chip::{self, Footprint, WIDTHS};
use end_to_end::cost::load;
use end_to_end::{Workshop, pictures, python, repository};
use policy_runtime::{Policy, include_policy};
use policy_toolchain::internal::{CHIPS, OnnxModel, nanoseconds_per_call};
use policy_toolchain::{Activation, Cost};
use serde_json::Value;

use crate::cost::{against_floats, joined};

/// An emulated board has room for a policy file of this many bytes.
const MAX_FILE_BYTES: usize = 3 << 20;

fn bench(file: &[u8], core: &str) -> Value {
    let workshop = Workshop::default();
    workshop.write("net.policy", file);
    workshop.json(&format!("policy bench net.policy --on qemu:{core}"))
}

fn count(file: &[u8], core: &str) -> f64 {
    bench(file, core)["instructions"].as_f64().unwrap()
}

pub fn instructions() {
    println!("| Network | Core | Mean | Worst | int16 weights | Through `f32` |\n|---|---|---|---|---|---|");
    for widths in chip::NETWORKS {
        let [narrow, wide] = WIDTHS.map(|weights| chip::network(widths, Activation::Relu, weights));
        let network = joined(&widths);
        for core in CHIPS.iter().map(|chip| chip.name) {
            let cost = bench(&narrow, core);
            let [mean, worst, float] =
                ["instructions", "max_instructions", "f32_instructions"].map(|key| &cost[key]);
            println!("| {network} | {core} | {mean} | {worst} | {} | {float} |", count(&wide, core));
        }
    }

    println!(
        "\n| 8-64-64-4 on the Cortex-M4 | int8 | Times ReLU's | int16 | Times ReLU's |\n|---|---|---|---|---|"
    );
    let on_m4 =
        |activation, weights| count(&chip::network(chip::NETWORKS[0], activation, weights), "cortex-m4");
    for (name, activation) in [("tanh", Activation::Tanh), ("ELU", Activation::Elu(1.0))] {
        let cells = WIDTHS.map(|weights| {
            let own = on_m4(activation, weights);
            format!("{own} | {:.2}", own / on_m4(Activation::Relu, weights))
        });
        println!("| {name} | {} |", cells.join(" | "));
    }
    println!();
    against_floats();
}

pub fn convolutions() {
    let cores = ["cortex-m3", "cortex-m4", "cortex-m55", "riscv32"];
    let columns = cores.join(" | ");
    println!("| Network | Products | Flash | RAM | {columns} | int16 on the M4 |\n{}|", "|---".repeat(9));
    for (network, sketch) in chip::convolutional_networks() {
        let (products, policy) = (sketch.products, sketch.policy());
        let [narrow, wide] = WIDTHS.map(|weights| pictures::file(&policy, weights));
        let Cost { flash_bytes, ram_bytes, .. } = Cost::of(&load(&narrow));
        let ratio = |file, core| format!("{:.2}", count(file, core) / products as f64);
        let ratios = cores.map(|core| ratio(&narrow, core)).join(" | ");
        let wide = if wide.len() <= MAX_FILE_BYTES { ratio(&wide, "cortex-m4") } else { String::new() };
        println!("| {network} | {products} | {flash_bytes} | {ram_bytes} | {ratios} | {wide} |");
    }
}

pub fn footprint() {
    println!("| Layers | Code | RAM, with the stack |\n|---|---|---|");
    for (layers, Footprint { code, ram }) in [
        ("the lander's: `default-features = false`", Footprint::lean()),
        ("the default features", Footprint::by_default()),
        ("with `convolution` and `recurrent`", Footprint::with_every_layer()),
    ] {
        println!("| {layers} | {code} | {ram} |");
    }
}

pub fn host() {
    let observation = [0.1, 0.6, -0.2, -0.5, 0.1, 0.1, 0.0, 0.0];
    let mut lander: Policy<8, 1, 256> = include_policy!("../../../../models/LunarLander-v2.policy").unwrap();
    let ours =
        nanoseconds_per_call(|| Ok(black_box(lander.act(black_box(&observation))).map(drop)?)).unwrap();

    let path = repository("models/LunarLander-v2.onnx");
    let model = OnnxModel::load(&std::fs::read(&path).unwrap(), observation.len()).unwrap();
    let tract = model.nanoseconds_per_run(&observation).unwrap();
    let onnxruntime: f64 = python("onnxruntime_time.py", [path, format!("{observation:?}").into()]);

    println!("| Runtime | Nanoseconds | Ratio |\n|---|---|---|");
    for (name, time) in [("`Policy::act`", ours), ("tract", tract), ("onnxruntime", onnxruntime)] {
        println!("| {name} | {time:.0} | {:.1} |", time / ours);
    }
}
