//! Gathers the parts of a report as a run or an import comes by them, and lays them out as a page.

use std::path::Path;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;
use simulator::internal::{EnvFactory, is_hosted};

use super::page::render_page;
use super::remarks::{self, Remarks};
use super::stored::{STRESS_MARKS, mark_of, write};
use super::{recording, tables};
use crate::file::{MODEL, PolicyFile};
use crate::gate::{Quantized, Verdict};
use crate::observer::Observer;
use crate::score::Score;

/// What a report is made of. Only our own crates add to it, and users get it as a [`Report`](super::Report).
#[derive(Clone, Debug)]
pub struct ReportParts {
    env: String,
    crc: u32,
    /// Whether the policy may be written, which a refused one may not unless it is forced.
    pub(super) is_written: bool,
    gate: Value,
    /// This is a recording, or the reason why there is none.
    recording: Value,
    remarks: remarks::Kept,
    training: Option<Value>,
    partner: Option<Value>,
    /// This is a section of the page, in HTML.
    stress: Option<String>,
}

/// What a run adds to its policy's report.
#[derive(Serialize)]
pub struct Training<'a> {
    /// The run's folder is named in the commands that continue it.
    #[serde(skip)]
    pub folder: &'a Path,
    /// These flags continue the run. A checkpoint that is exported by itself has none.
    pub resume_flags: Option<&'a str>,
    /// This algorithm learned the policy.
    pub algo: &'a str,
    /// The run had this seed.
    pub seed: u64,
    /// It trained for this many steps.
    pub steps: u64,
    /// It trained for this long.
    pub seconds: f64,
    /// The learning curves are SVG.
    pub figures: Vec<String>,
    /// The quantized policy has this score on fresh episodes, unless the gate refused it.
    pub score: Option<&'a Score>,
}

impl ReportParts {
    /// Starts a report from the gate's findings.
    pub fn new(quantized: &Quantized) -> Result<Self> {
        let findings = quantized.findings();
        let gate = context! {
            findings => Serde(&findings),
            actions => tables::actions(&findings)?,
            ranges => tables::ranges(findings.fields),
            cost => tables::cost(findings.file),
        };
        Ok(Self {
            env: findings.file.spec().id,
            crc: findings.file.model().crc,
            is_written: findings.is_written,
            gate,
            recording: Value::from(()),
            remarks: remarks::Kept::default(),
            training: None,
            partner: None,
            stress: None,
        })
    }

    /// Adds one episode of the policy. The policy is no worse if that fails, so the page then only says why.
    pub fn record(&mut self, file: &PolicyFile, envs: &EnvFactory, observer: &dyn Observer) {
        self.recording = match recording::record(file, envs, observer) {
            Ok(recording) => Serde(recording).into(),
            // A Python traceback ends with its cause.
            Err(error) => error.root_cause().to_string().trim().lines().last().into(),
        };
    }

    /// Adds the warnings and the notes so far.
    pub fn set_remarks(&mut self, remarks: &Remarks) {
        self.remarks = remarks.kept().clone();
    }

    /// Adds how the policy was trained.
    pub fn set_training(&mut self, training: &Training) {
        self.training = Some(context! { run => Serde(training), folder => for_python(training.folder) });
    }

    /// Names a second policy, without which this one does nothing, so that its verdict counts too.
    pub fn set_partner(&mut self, title: &str, policy: &Path, verdict: Verdict) {
        self.partner = Some(
            context! { title, path => policy.to_string_lossy().into_owned(), verdict => Serde(verdict) },
        );
    }

    pub(crate) fn set_stress(&mut self, section: String) {
        self.stress = Some(section);
    }

    /// Writes the page at `path`, with commands that name `policy`.
    pub fn write(&self, path: &Path, policy: &Path) -> Result<()> {
        write(path, &self.page(Some(policy))?)
    }

    pub(super) fn page(&self, policy: Option<&Path>) -> Result<String> {
        let name = policy.and_then(Path::file_name).map(|name| name.to_string_lossy());
        let title =
            if self.env.is_empty() { name.as_deref().unwrap_or("An imported policy") } else { &self.env };
        let values = context! {
            title,
            crc => format!("{:08x}", self.crc),
            path => policy.map(|path| path.to_string_lossy().into_owned()),
            for_shell => policy.map(for_shell),
            library_flags => policy.map(library_flags),
            for_python => policy.map(for_python),
            partner => self.partner.clone(),
            is_for_python => policy.is_none() || is_hosted(&self.env),
            gate => &self.gate,
            recording => &self.recording,
            remarks => Serde(&self.remarks),
            training => self.training.clone(),
            stress => self.stress.clone(),
            stress_marks => Serde(STRESS_MARKS),
        };
        render_page(title, &mark_of(self.crc), include_str!("templates/policy.html"), values)
    }
}

/// Returns flags that export a library beside its policy, where it replaces no other policy's.
fn library_flags(policy: &Path) -> String {
    match policy.ends_with(MODEL) {
        true => format!("--name robot -o {}", for_shell(&policy.with_file_name("robot.zip"))),
        false => format!("-o {}", for_shell(&policy.with_extension("library.zip"))),
    }
}

fn for_shell(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).map(String::from).unwrap_or_default()
}

/// A JSON string is also a Python one.
fn for_python(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}
