//! Fits the price of each piece of the runtime's code on each core, and writes the toolchain's table of them.

use std::collections::BTreeSet;

use end_to_end::cost::{counted_instructions, probe, traced_cycles};
use end_to_end::{Workshop, python, repository};
use policy_runtime::internal::Work;
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{CHIPS, Chip};
use rayon::prelude::*;

const TABLE: &str = "policy-toolchain/src/cost/prices.csv";
/// The prices are fitted on networks with these seeds. The tests use lower ones.
const SEEDS: std::ops::Range<u64> = 1_000_000..1_001_000;

type Measure = fn(&Chip, &PolicyFile) -> f64;

pub fn fit() {
    let files: Vec<PolicyFile> = SEEDS.into_par_iter().map(probe).collect();
    let works: Vec<Work> = files.iter().map(|file| file.model().work()).collect();
    let steps: BTreeSet<_> = works.iter().flat_map(|work| work.0.keys()).collect();
    let counts = |work: &Work| steps.iter().map(|&step| work.0.get(step).copied().unwrap_or(0)).collect();
    let counts: Vec<Vec<u64>> = works.iter().map(counts).collect();

    let counted = CHIPS.iter().map(|chip| (chip, "instructions", counted_instructions as Measure));
    let timed = Chip::timed().map(|chip| (chip, "cycles", traced_cycles as Measure));
    let mut header = vec!["step".to_owned()];
    let mut totals: Vec<Vec<f64>> = Vec::new();
    for (chip, unit, measure) in counted.chain(timed) {
        eprintln!("measuring the {unit} of {} networks on {}", files.len(), chip.name);
        header.push(format!("{} {unit}", chip.name));
        totals.push(files.par_iter().map(|file| measure(chip, file)).collect());
    }

    let workshop = Workshop::default();
    workshop.write("problem.json", serde_json::json!({"counts": counts, "totals": totals}).to_string());
    let prices: Vec<Vec<f64>> = python("fit_prices.py", [workshop.path("problem.json")]);
    let mut table = csv::Writer::from_path(repository(TABLE)).unwrap();
    table.write_record(&header).unwrap();
    for (index, step) in steps.iter().enumerate() {
        let own = prices.iter().map(|column| format!("{:.2}", column[index]));
        table.write_record([format!("{step:?}")].into_iter().chain(own)).unwrap();
    }
    table.flush().unwrap();

    for ((name, prices), totals) in header[1..].iter().zip(&prices).zip(&totals) {
        let error = |(counts, total): (&Vec<u64>, &f64)| {
            (counts.iter().zip(prices).map(|(&count, price)| count as f64 * price).sum::<f64>() / total - 1.0)
                .abs()
        };
        let errors = counts.iter().zip(totals).map(error);
        let (seed, worst) = SEEDS.zip(errors).max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        println!("{name}: the fit is {:.1}% off at worst, on seed {seed}", 100.0 * worst);
    }
    println!("wrote {TABLE}");
}
