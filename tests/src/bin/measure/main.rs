//! Prints one table of docs/reference/benchmarks.md. `cargo xtask bench` sets up what it needs.

mod arithmetic;
mod babyai;
mod bridge;
mod chemistry;
mod cost;
mod flight;
mod hashes;
mod inference;
mod overcooked;
mod peers;
mod pong;
mod prices;
mod python;
mod scores;
mod source;
mod stepping;
mod training;
mod transfer;
mod untuned;

fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "act" => inference::instructions(),
        "convolutions" => inference::convolutions(),
        "cycles" => cost::cycles(),
        "prediction" => cost::predictions(),
        "prices" => prices::fit(),
        "footprint" => inference::footprint(),
        "source" => source::table(),
        "hashes" => hashes::table(),
        "host" => inference::host(),
        "lander" => training::lander(),
        "scores" => scores::table(),
        "tasks" => scores::tasks(),
        "pong" => pong::run(),
        "kitchen" => overcooked::speed(),
        "pairings" => overcooked::pairings(),
        "messages" => babyai::messages(),
        "languages" => babyai::languages(),
        "chemistry" => chemistry::sweep(),
        "grader" => chemistry::variations(),
        "objectives" => scores::objectives(),
        "train" => peers::pendulum(),
        "flight" => flight::all(),
        "arithmetic" => arithmetic::share_of_peak(),
        "simulator" => peers::simulator(),
        "bridge" => bridge::run(),
        "python" => python::act(),
        "batches" => python::batches(),
        "rsl-rl" => python::against_rsl_rl(),
        "untuned" => untuned::table(),
        "corners" => transfer::corners(),
        "privileged" => transfer::privileged(),
        "mjcf" => transfer::mjcf(),
        "solve" => peers::solve(),
        "engines" => training::engines(),
        "export" => training::export(),
        "scaling" => training::scaling(),
        other => panic!("no table is named `{other}`: see `cargo xtask bench --help`"),
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}
