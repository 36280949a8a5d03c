//! Traces one fixed-point `act`, from QEMU's log of the blocks that it translates and enters.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Chip, Timing};

use super::timing::{self, Instruction};
use crate::Workshop;
use crate::chip::boot;

/// These are parts of two mangled symbols: the firmware's timed function, and the caller that it returns to.
pub(super) const TIMED: &str = "5Timed3act";
const CALLER: &str = "5Timed4time";

/// A trace lists blocks of instructions in the order in which they ran.
pub struct Trace(Vec<Rc<[Instruction]>>);

impl Trace {
    /// Returns the number of instructions that ran.
    pub fn instructions(&self) -> u64 {
        self.0.iter().map(|block| block.len() as u64).sum()
    }

    /// Returns the cycles that the instructions take on this core, with no wait states.
    pub fn cycles(&self, core: Timing) -> u64 {
        timing::cycles(core, self.0.iter().flat_map(|block| block.iter()))
    }
}

/// Returns a trace for each of the file's self-test vectors.
pub fn traces(chip: &Chip, file: &PolicyFile) -> Vec<Trace> {
    let workshop = Workshop::default();
    let [monitor, log] = ["monitor", "log"].map(|name| workshop.path(name).display().to_string());
    let arguments = ["-monitor".into(), format!("unix:{monitor},server=on,wait=off"), "-D".into(), log];
    let mut device = boot(chip.name, Some(file), &arguments).unwrap();
    // The log starts after the boot, which takes far longer than an `act`.
    let mut monitor = BufReader::new(UnixStream::connect(monitor).unwrap());
    wait_for_prompt(&mut monitor);
    let mut order = |command: &str| {
        writeln!(monitor.get_mut(), "{command}").unwrap();
        wait_for_prompt(&mut monitor);
    };
    order("log in_asm,exec,nochain");
    let vectors = file.model().test_vectors().count();
    (0..vectors).for_each(|vector| device.ticks(vector).map(drop).unwrap());
    order("log none");
    // Each vector is timed through the fixed-point entry, and then through `f32`.
    let traces: Vec<Trace> = parse(&workshop.text("log")).into_iter().step_by(2).collect();
    assert_eq!(traces.len(), vectors);
    traces
}

fn wait_for_prompt(monitor: &mut impl BufRead) {
    let mut heard = Vec::new();
    while !heard.ends_with(b"(qemu)") {
        assert!(monitor.read_until(b')', &mut heard).unwrap() > 0, "QEMU closed its monitor");
    }
}

fn parse(log: &str) -> Vec<Trace> {
    // A block is listed just before it first runs, and known from then on by the address of its translation.
    let mut blocks: HashMap<&str, Rc<[Instruction]>> = HashMap::new();
    let mut listed = Vec::new();
    let mut traces = Vec::new();
    let mut current = Vec::new();
    for line in log.lines() {
        if line.starts_with("IN:") {
            listed.clear();
        } else if line.starts_with("0x") {
            listed.push(Instruction::parse(line));
        } else if line.starts_with("Stopped execution") {
            // The block that was last announced did not run.
            current.pop();
        } else if line.starts_with("Trace") {
            let translation = line.split(' ').nth(2).unwrap();
            if !listed.is_empty() {
                blocks.insert(translation, std::mem::take(&mut listed).into());
            }
            if line.contains(CALLER) && !current.is_empty() {
                traces.push(Trace(std::mem::take(&mut current)));
            } else if line.contains(TIMED) || !current.is_empty() {
                current.push(blocks[translation].clone());
            }
        }
    }
    traces
}
