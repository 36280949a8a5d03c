use std::hint::black_box;

use end_to_end::chip::{self, Footprint};
use end_to_end::{Workshop, pictures, python, repository};
use policy_runtime::{Policy, include_policy};
use policy_toolchain::Weights;
use policy_toolchain::internal::{BOARDS, OnnxModel, nanoseconds_per_call};

pub fn instructions() {
    println!("| Network | Core | Mean | Worst | int16 weights | Through `f32` |\n|---|---|---|---|---|---|");
    for widths in [[8, 64, 64, 4], [24, 256, 256, 4]] {
        let workshop = Workshop::default();
        chip::write_network(&workshop, "narrow.policy", widths, Weights::Int8);
        chip::write_network(&workshop, "wide.policy", widths, Weights::Int16);
        let network = widths.map(|width| width.to_string()).join("-");
        for core in BOARDS.iter().map(|board| board.core) {
            let [narrow, wide] = ["narrow", "wide"]
                .map(|file| workshop.json(&format!("policy bench {file}.policy --on qemu:{core}")));
            let [mean, worst, float] =
                ["instructions", "max_instructions", "f32_instructions"].map(|key| &narrow[key]);
            println!("| {network} | {core} | {mean} | {worst} | {} | {float} |", wide["instructions"]);
        }
    }
}

pub fn convolutions() {
    let cores = ["cortex-m3", "cortex-m4", "cortex-m7", "riscv32"];
    println!("| Network | Products | Flash | RAM | {} |\n{}|", cores.join(" | "), "|---".repeat(8));
    for (network, sketch) in chip::convolutional_networks() {
        let (workshop, products) = (Workshop::default(), sketch.products);
        workshop.write("net.policy", pictures::file(&sketch.policy(), Weights::Int8));
        let contents = workshop.json("policy inspect net.policy");
        let ratios = cores.map(|core| {
            let cost = workshop.json(&format!("policy bench net.policy --on qemu:{core}"));
            format!("{:.2}", cost["instructions"].as_f64().unwrap() / products as f64)
        });
        let [flash, ram] = ["flash_bytes", "ram_bytes"].map(|key| &contents[key]);
        println!("| {network} | {products} | {flash} | {ram} | {} |", ratios.join(" | "));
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
