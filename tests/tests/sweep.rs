//! Tests `trainer sweep`: what it plans, how it survives being stopped, and what it reports.
#![cfg(target_os = "linux")]

mod cluster;
mod names;
mod planning;
mod recovery;
mod report;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use end_to_end::{Workshop, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// These settings keep the gate short, and stop it from failing a job.
const QUICK: &str = "--set weights=int16 --set force=true --set max_loss=1000";
/// This sweep's one job lasts long enough to be stopped half way, and saves a checkpoint after every update.
static LONG: LazyLock<String> = LazyLock::new(|| {
    format!("trainer sweep -a ppo -e CartPole-v1 -s 1 --steps 25600 --set checkpoint_seconds=0 {QUICK}")
});
const LONG_FOLDER: &str = "runs/benchmark/CartPole-v1-ppo-seed1";
/// [`LONG`]'s job gives this policy when nothing stops it. It comes from the command that a dry run prints.
static UNBROKEN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let workshop = Workshop::default();
    let command = workshop.run(&format!("{} --dry-run", *LONG)).replace('\'', "");
    workshop.run(&format!("{command} --out run"));
    workshop.read("run/model.policy")
});

/// Records how a sweep ended.
struct Ending {
    code: Option<i32>,
    jobs: Vec<Value>,
    notes: String,
}

fn start(command: &mut Command) -> Child {
    command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn end(sweep: Child) -> Ending {
    let output = sweep.wait_with_output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let jobs = summary["jobs"].as_array().cloned().unwrap_or_default();
    Ending { code: output.status.code(), jobs, notes: String::from_utf8(output.stderr).unwrap() }
}

impl Ending {
    #[track_caller]
    fn check(&self, code: i32, statuses: &[&str]) {
        let found: Vec<_> = self.jobs.iter().map(|job| job["status"].as_str().unwrap()).collect();
        assert_eq!((self.code, &found[..]), (Some(code), statuses), "{}", self.notes);
    }
}

fn send(process: u32, signal: Signal) {
    kill(Pid::from_raw(process as i32), signal).unwrap();
}

/// Returns the process ids of the jobs that were started in the workshop.
fn job_processes(workshop: &Workshop) -> Vec<u32> {
    let home = workshop.path(".").canonicalize().unwrap();
    let ids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(|id| {
        fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|folder| folder == home)
            && fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|line| line.contains("sweep-job"))
    })
    .collect()
}

fn long_job_file(workshop: &Workshop, name: &str) -> String {
    fs::read_to_string(workshop.path(&format!("{LONG_FOLDER}/{name}"))).unwrap_or_default()
}

/// Freezes the process of [`LONG`]'s job once it has logged five more of its 100 updates.
fn freeze(workshop: &Workshop) -> u32 {
    let rows = || long_job_file(workshop, "log.csv").lines().count();
    let before = rows();
    wait_until("the job trains", || rows() > before + 5);
    let [process] = job_processes(workshop)[..] else { panic!("the job has not exactly one process") };
    send(process, Signal::SIGSTOP);
    process
}

/// Checks that [`LONG`]'s job resumed this many times, and gave the same bytes as an unbroken run.
#[track_caller]
fn check_resumed(workshop: &Workshop, times: usize) {
    let output = long_job_file(workshop, "output.log");
    assert_eq!(output.matches("resuming at step").count(), times, "{output}");
    assert!(workshop.read(&format!("{LONG_FOLDER}/model.policy")) == *UNBROKEN);
}

fn sheet(workshop: &Workshop, path: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(workshop.path(path)).unwrap().into_deserialize().map(Result::unwrap).collect()
}
