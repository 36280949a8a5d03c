//! Prints the tables of predicted instructions and modelled cycles.

use end_to_end::chip::{self, WIDTHS};
use end_to_end::cost::{
    AnomalyDetector, counted_instructions, dense_widths, float_loop_instructions, load, probe,
    rp2040js_cycles, shipped, traced_cycles,
};
use end_to_end::pictures;
use end_to_end::source::Platform;
use policy_toolchain::internal::{CHIPS, Chip, DEFAULT_CHIP};
use policy_toolchain::{Activation, Cost, PolicyFile, Weights};
use rayon::prelude::*;

pub fn joined(widths: &[usize]) -> String {
    widths.iter().map(usize::to_string).collect::<Vec<_>>().join("-")
}

/// Compares the instructions of each shipped dense policy with those of a plain float loop in C.
pub fn against_floats() {
    println!("| Policy | Network | Instructions | Float loop | Share |\n|---|---|---|---|---|");
    for (name, file) in shipped() {
        let Some(widths) = dense_widths(&file) else { continue };
        let (ours, floats) = (
            counted_instructions(DEFAULT_CHIP, &file),
            float_loop_instructions(&Platform::named(DEFAULT_CHIP.name), &widths),
        );
        println!("| {name} | {} | {ours:.0} | {floats} | {:.2} |", joined(&widths), ours / f64::from(floats));
    }
}

pub fn predictions() {
    let mut quantized: Vec<PolicyFile> = Vec::new();
    for weights in WIDTHS {
        let small = chip::small_convolutional_networks();
        quantized.extend(small.map(|(_, sketch)| load(&pictures::file(&sketch.policy(), weights))));
        quantized
            .extend(chip::NETWORKS.map(|widths| load(&chip::network(widths, Activation::Relu, weights))));
    }
    let sets =
        [(400..800).map(probe).collect(), quantized, shipped().into_iter().map(|(_, file)| file).collect()];
    let row = |chip: &Chip, unit: &str, error: &(dyn Fn(&PolicyFile) -> f64 + Sync)| {
        let worst =
            |files: &Vec<PolicyFile>| files.par_iter().map(|file| error(file).abs()).reduce(|| 0.0, f64::max);
        let cells = sets.each_ref().map(|files| format!("{:.1}%", 100.0 * worst(files)));
        println!("| {} | {unit} | {} |", chip.name, cells.join(" | "));
    };
    println!(
        "| Core | Of | 400 random networks | This page's | The shipped policies |\n|---|---|---|---|---|"
    );
    for chip in CHIPS {
        let predicted = |file: &PolicyFile| Cost::of(file).instructions.on(chip).unwrap() as f64;
        row(chip, "instructions", &|file| predicted(file) / counted_instructions(chip, file) - 1.0);
    }
    for chip in Chip::timed() {
        row(chip, "cycles", &|file| modelled(chip, file) / traced_cycles(chip, file) - 1.0);
    }
    let smallest = Chip::named("cortex-m0").unwrap();
    row(smallest, "rp2040js's cycles", &|file| modelled(smallest, file) / rp2040js_cycles(file) - 1.0);
}

fn modelled(chip: &Chip, file: &PolicyFile) -> f64 {
    Cost::of(file).cycles.on(chip).unwrap() as f64
}

pub fn cycles() {
    let timed: Vec<&Chip> = Chip::timed().collect();
    let names: Vec<&str> = timed.iter().map(|chip| chip.name).collect();
    println!("| Network | Weights | {} |\n{}|", names.join(" | "), "|---".repeat(2 + names.len()));
    let row = |name: &str, weights: Weights, cell: &dyn Fn(&Chip) -> String| {
        let cells: Vec<String> = timed.iter().map(|chip| cell(chip)).collect();
        println!("| {name} | {} | {} |", format!("{weights:?}").to_lowercase(), cells.join(" | "));
    };
    for (widths, weights) in
        chip::NETWORKS.into_iter().flat_map(|widths| WIDTHS.map(|weights| (widths, weights)))
    {
        let file = load(&chip::network(widths, Activation::Relu, weights));
        row(&joined(&widths), weights, &|chip| modelled(chip, &file).to_string());
    }
    for weights in WIDTHS {
        let detector = AnomalyDetector::new(weights);
        row("anomaly detector, for each product", weights, &|chip| format!("{:.2}", detector.whole(chip)));
        row("its dense layers alone", weights, &|chip| format!("{:.2}", detector.dense_layers(chip)));
    }
}
