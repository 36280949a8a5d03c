//! Turns a float policy into a `.policy` file, and proves that it still performs.
//!
//! ```
//! use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, Verdict, quantize};
//!
//! // Push the cart towards the side to which the pole is falling.
//! let make = || simulator::make("CartPole-v1");
//! let weights = vec![0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0];
//! let policy = FloatPolicy::new(make()?.spec(), Head::Argmax).dense(weights, vec![0.0; 2], Activation::Identity);
//!
//! let quantized = quantize(&policy, &QuantizeOptions::with_env(&make))?;
//! assert_eq!(quantized.verdict(), Verdict::Passed);
//! let file: &[u8] = quantized.file()?;
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! The default feature `full` adds `import`, `stress`, `export_c_source`, the `tract` target and the `policy` program, whose code is in `cli`. The trainer leaves it out,
//! as tract alone takes minutes to build.

#![forbid(unsafe_code)]
// Some helpers serve only the importers and the server.
#![cfg_attr(not(feature = "full"), allow(dead_code, unused_imports))]

mod activation;
mod actor;
mod adapt;
mod agent;
mod chip;
mod choice;
#[cfg(feature = "full")]
pub mod cli;
mod console;
mod cost;
mod device;
mod environment;
mod episode;
mod error;
mod evaluate;
mod export;
mod fields;
mod figure;
mod file;
mod flags;
#[cfg(feature = "full")]
mod foreign;
mod game;
mod gate;
mod graph;
#[cfg(feature = "full")]
mod import;
mod info;
mod inspect;
mod integer;
mod key;
mod locate;
mod log_check;
mod observer;
mod onnx;
mod onnx_writer;
mod operators;
mod output;
mod progress;
mod quantize;
mod recording;
mod report;
mod runner;
#[cfg(feature = "full")]
mod sb3;
mod score;
#[cfg(feature = "full")]
mod serve;
mod statistics;
mod stopwatch;
mod store;
#[cfg(feature = "full")]
mod stress;
mod table;
mod target;
#[doc(hidden)]
pub mod tasks;
mod tensor;
#[cfg(feature = "full")]
mod tflite;
#[cfg(feature = "full")]
mod torchscript;
#[cfg(feature = "full")]
mod tract_agent;
mod watch;

pub use activation::Activation;
pub use actor::Actor;
pub use cost::{ByCore, Cost};
pub use environment::{EnvOptions, Environment};
pub use error::{Error, ErrorKind, Result};
pub use evaluate::{EvaluateOptions, evaluate, evaluate_float};
pub use export::export_c_header;
#[cfg(feature = "full")]
pub use export::{CSource, export_c_source};
pub use file::PolicyFile;
#[cfg(feature = "full")]
pub use foreign::HistoryOptions;
pub use gate::{Budget, QuantizeOptions, Quantized, Verdict, Weights, quantize};
pub use graph::{FloatPolicy, Head};
#[cfg(feature = "full")]
pub use import::{ImportOptions, Imported, Normalize, Original, ReadOptions, Rows, import};
pub use info::InfoSummary;
pub use inspect::{FieldSummary, Inspection, LayerSummary, inspect};
pub use log_check::{FieldCheck, LogCheck, check_log};
pub use observer::{Event, Observer, PrintMessages, Silent};
pub use onnx::export_onnx;
pub use report::Report;
pub use score::Score;
#[cfg(feature = "full")]
pub use stress::{Corner, Margin, Point, Stress, StressOptions, Sweep, Together, Trial, stress};
pub use target::Target;
pub use tensor::Window;

/// Shared with the other crates of this workspace, and free to change in any release.
#[doc(hidden)]
pub mod internal {
    pub use policy_runtime::internal::Cell;

    pub use crate::adapt::fold_adapter;
    pub use crate::agent::{Agent, FloatAgent, HostAgent, OwnedAgent};
    pub use crate::chip::{CHIPS, Chip, DEFAULT_CHIP, Timing};
    pub use crate::choice::one_of;
    pub use crate::console::print_result;
    pub use crate::device::{Device, decode_log};
    pub use crate::environment::{Matchup, NetworkNeeds, TrainingSetup, TrustedCode, remember_interpreter};
    pub use crate::episode::{Episode, Purpose, play, play_all, play_while_fitting};
    pub use crate::fields::fixed_ranges;
    pub use crate::file::{DEFAULT_STORE, MODEL, PARTNER, check_is_plain, read_text, write_atomically};
    pub use crate::flags::{EnvFlags, GateFlags, Given, HistoryFlags, Keyword, TaskHelp, from_keywords};
    #[cfg(feature = "full")]
    pub use crate::foreign::Format;
    pub use crate::gate::{check_budget, hidden_that_fits};
    pub use crate::graph::{Graph, Node};
    #[cfg(feature = "full")]
    pub use crate::import::Import;
    pub use crate::info::InfoTotals;
    pub use crate::key::{DefinesNetwork, FreeOnResume, NotStored, Operational};
    #[cfg(feature = "full")]
    pub use crate::onnx::OnnxModel;
    pub use crate::operators::{Add, Convolution, Dense, Identity, Norm, Pool};
    pub use crate::output::{Output, OutputKind, check_is_no_input, follow_links};
    pub use crate::progress::Progress;
    pub use crate::recording::Recording;
    pub use crate::report::{REPORT_HTML, Remarks, ReportParts, Training, remove_stale_report, render_page};
    pub use crate::runner::Runner;
    #[cfg(feature = "full")]
    pub use crate::serve::Server;
    pub use crate::statistics::{Estimate, decimals};
    pub use crate::stopwatch::nanoseconds_per_call;
    pub use crate::store::{Entry, Store};
    pub use crate::table::{Line, Numbers, Table};
    pub use crate::tensor::Shape;
    pub use crate::watch::{Gif, Watched, frame_time, paint};

    /// Draws curves as SVG.
    pub mod figure {
        pub use crate::figure::{Axes, COLOURS, FONT, Line, Panel, Point, draw_apart, draw_together};
    }
}

#[test]
#[should_panic = "overflow"]
fn the_parsers_are_built_with_overflow_checks() {
    std::hint::black_box(std::hint::black_box(usize::MAX) + 1);
}
