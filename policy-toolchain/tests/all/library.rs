//! The public functions that import, inspect and export a policy, with their errors and their observers.

use std::path::PathBuf;
use std::sync::Mutex;

use policy_toolchain::{
    Activation, ErrorKind, Event, FloatPolicy, Head, ImportOptions, Observer, QuantizeOptions, Rows, Silent,
    Verdict, check_log, export_c_header, export_onnx, import, inspect, quantize,
};
use tempfile::TempDir;

/// Keeps every message, and asks to stop if it is made so.
#[derive(Default)]
struct Listener {
    lines: Mutex<Vec<String>>,
    stops: bool,
}

impl Observer for Listener {
    fn on_event(&self, event: &Event) {
        self.lines.lock().unwrap().extend(event.line());
    }

    fn should_stop(&self) -> bool {
        self.stops
    }
}

impl Listener {
    fn heard(&self, start: &str) -> bool {
        self.lines.lock().unwrap().iter().any(|line| line.starts_with(start))
    }
}

/// Pushes the cart towards the side to which the pole is falling.
fn balancer() -> FloatPolicy {
    let spec = simulator::make("CartPole-v1").unwrap().spec();
    let weights = vec![0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0];
    FloatPolicy::new(spec, Head::Argmax).dense(weights, vec![0.0; 2], Activation::Identity)
}

fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path
}

fn exported(folder: &TempDir) -> PathBuf {
    write(folder, "balancer.onnx", export_onnx(&balancer()).unwrap())
}

fn observations() -> Vec<Vec<f32>> {
    (0..400).map(|row| [0.7, 1.3, 2.9, 4.1].map(|rate| (rate * row as f32).sin()).to_vec()).collect()
}

#[test]
fn an_id_and_a_factory_give_the_file_that_quantize_makes() {
    let folder = TempDir::new().unwrap();
    let make = || simulator::make("CartPole-v1");
    let expected = quantize(&balancer(), &QuantizeOptions::with_env(&make)).unwrap();
    for env in ["CartPole-v1".into(), policy_toolchain::Environment::Factory(&make)] {
        let mut options = ImportOptions::default();
        options.env = Some(env);
        let imported = import(exported(&folder), &options).unwrap();
        assert_eq!(imported.quantized.verdict(), Verdict::Passed);
        assert_eq!(imported.quantized.file().unwrap(), expected.file().unwrap());
        assert_eq!(export_onnx(&imported.float_policy).unwrap(), export_onnx(&balancer()).unwrap());
    }
}

#[test]
fn a_file_of_rows_names_the_fields_and_the_observer_hears_what_was_skipped() {
    let folder = TempDir::new().unwrap();
    let rows: Vec<_> =
        observations().iter().map(|row| format!("{};{};{};{}\n", row[0], row[1], row[2], row[3])).collect();
    let text = format!("x (m);speed;tilt;rate\n{}battery low\n{}", rows[0], rows[1..].concat());
    let log = write(&folder, "log.csv", text);
    let listener = Listener::default();
    let ranges = [None, None, Some([-3.0, 3.0]), None];
    let mut options = ImportOptions::default();
    options.calibration = Some(Rows::Csv(&log));
    options.input_ranges = Some(Rows::InMemory(&ranges));
    options.observer = &listener;
    let imported = import(exported(&folder), &options).unwrap();
    for start in ["note: taking the output `action`", "warning: line 3 of", "weights "] {
        assert!(listener.heard(start), "{start}: {:?}", listener.lines);
    }

    let file = imported.quantized.policy_file().unwrap();
    let inspection = inspect(file).unwrap();
    let tilt = &inspection.observations[2];
    assert_eq!((tilt.name.as_str(), tilt.low, tilt.high), ("tilt", -3.0, 3.0));
    assert_eq!(inspection.cost.flash_bytes, file.bytes().len());
    assert!(inspection.cost.instructions.iter().any(|(core, count)| core == "cortex-m4" && count > 0));
    assert!(export_c_header(file, "cart").unwrap().contains("#define CART_IN_TILT 2"));
    let findings = check_log(file, write(&folder, "flight.csv", "0,0,0,0\n0,0,4,0\n"), &Silent).unwrap();
    assert_eq!((findings.rows, findings.rows_outside, findings.fields[2].above), (2, 1, 1));
}

#[test]
fn each_failure_of_an_import_has_its_kind() {
    let folder = TempDir::new().unwrap();
    let path = exported(&folder);
    let rows = observations();
    let mut valid = ImportOptions::default();
    valid.calibration = Some(Rows::InMemory(&rows));
    assert_eq!(import(folder.path().join("absent.onnx"), &valid).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(import(write(&folder, "a.onnx", "text"), &valid).unwrap_err().kind(), ErrorKind::InvalidInput);

    let stopper = Listener { stops: true, ..Listener::default() };
    let short_rows = vec![vec![0.0; 3]; 100];
    let changed = |change: &dyn Fn(&mut ImportOptions)| {
        let mut options = valid.clone();
        change(&mut options);
        options
    };
    let mut stopped = valid.clone();
    stopped.observer = &stopper;
    let mut short = valid.clone();
    short.calibration = Some(Rows::InMemory(&short_rows));
    for (options, kind, cause) in [
        (stopped, ErrorKind::Interrupted, "interrupted"),
        (short, ErrorKind::InvalidInput, "4 finite numbers"),
        (changed(&|o| o.budget.flash = Some(10)), ErrorKind::OverBudget, "bytes of flash"),
        (changed(&|o| o.env = Some("CartPoel-v1".into())), ErrorKind::Environment, "CartPole-v1"),
        (changed(&|o| o.calibration = None), ErrorKind::InvalidInput, "pass --env, --calibration or both"),
        (changed(&|o| o.max_loss = Some(1.0)), ErrorKind::InvalidInput, "cannot apply"),
        (changed(&|o| o.budget.chip = "cortexm4"), ErrorKind::InvalidInput, "`cortex-m4`"),
        (changed(&|o| o.fraction_bits[0] = Some(32)), ErrorKind::InvalidInput, "at most 31"),
        (changed(&|o| o.read.history.observations = 0), ErrorKind::InvalidInput, "from 1 to"),
        (
            changed(&|o| o.input_ranges = Some(Rows::InMemory(&[Some([1.0, -1.0]); 4]))),
            ErrorKind::InvalidInput,
            "low bound first",
        ),
    ] {
        let error = import(&path, &options).unwrap_err();
        assert_eq!(error.kind(), kind, "{error:#}");
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn a_refused_file_is_given_out_only_by_force() {
    let rows = observations();
    // The tilt decides the action, and this range hides it.
    let ranges = [None, None, Some([5.0, 6.0]), None];
    let mut options = QuantizeOptions::with_observations(&rows);
    options.input_ranges = &ranges;
    let refused = quantize(&balancer(), &options).unwrap();
    assert_eq!(refused.verdict(), Verdict::Refused);
    assert_eq!(refused.file().unwrap_err().kind(), ErrorKind::Refused);
    options.force = true;
    assert!(quantize(&balancer(), &options).unwrap().file().is_ok());
}

#[test]
fn a_budget_that_comes_with_advice_keeps_its_kind() {
    let spec = simulator::make("CartPole-v1").unwrap().spec();
    let wide = FloatPolicy::new(spec, Head::Argmax)
        .dense(vec![0.1; 4 * 256], vec![0.0; 256], Activation::Relu)
        .dense(vec![0.1; 256 * 2], vec![0.0; 2], Activation::Identity);
    let rows = observations();
    let mut options = QuantizeOptions::with_observations(&rows);
    options.budget.flash = Some(2048);
    let error = quantize(&wide, &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OverBudget);
    assert!(error.to_string().contains("One would fit with --hidden"), "{error}");
}
