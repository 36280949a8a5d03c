//! One page on a policy, which answers whether it can be flashed.

mod page;
mod recording;
mod remarks;
mod tables;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;
use simulator::internal::{EnvFactory, is_hosted};

use crate::file::{MODEL, PolicyFile, read_text};
use crate::gate::Quantized;
use crate::observer::Observer;
use crate::output::{Output, OutputKind, REPORT_MARK};
use crate::score::Score;
pub(crate) use page::render;
pub use page::render_page;
pub use remarks::Remarks;

/// A report has this name in the folder of a run or of a sweep.
pub const REPORT_HTML: &str = "report.html";
/// A stress test comes after the page is written, and replaces what lies between these two.
const STRESS_MARKS: [&str; 2] = ["<!-- stress -->", "<!-- end of stress -->"];

/// The report on a policy: the gate's verdict, what that rests on, and the next command.
///
/// [`import`](crate::import()) makes one, and a run writes its own.
#[derive(Clone, Debug)]
pub struct Report {
    env: String,
    crc: u32,
    gate: Value,
    /// This is a recording, or the reason why there is none.
    recording: Value,
    remarks: remarks::Kept,
    training: Option<Value>,
    /// This is a section of the page, in HTML.
    stress: Option<String>,
}

/// What a run adds to its policy's report.
#[derive(Serialize)]
pub struct Training<'a> {
    /// The run's folder is named in the commands that continue it.
    #[serde(skip)]
    pub folder: &'a Path,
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

impl Report {
    /// Starts a report from the gate's findings.
    #[doc(hidden)]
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
            gate,
            recording: Value::from(()),
            remarks: remarks::Kept::default(),
            training: None,
            stress: None,
        })
    }

    /// Adds one episode of the policy. The policy is no worse if that fails, so the page then only says why.
    #[doc(hidden)]
    pub fn record(&mut self, file: &PolicyFile, envs: &EnvFactory, observer: &dyn Observer) {
        self.recording = match recording::record(file, envs, observer) {
            Ok(recording) => Serde(recording).into(),
            // A Python traceback ends with its cause.
            Err(error) => error.root_cause().to_string().trim().lines().last().into(),
        };
    }

    /// Adds the warnings and the notes so far.
    #[doc(hidden)]
    pub fn set_remarks(&mut self, remarks: &Remarks) {
        self.remarks = remarks.kept().clone();
    }

    /// Adds how the policy was trained.
    #[doc(hidden)]
    pub fn set_training(&mut self, training: &Training) {
        self.training = Some(context! { run => Serde(training), folder => for_shell(training.folder) });
    }

    pub(crate) fn set_stress(&mut self, section: String) {
        self.stress = Some(section);
    }

    /// Returns the page as a notebook shows it, with its next steps in Python. It needs no other file.
    pub fn to_html(&self) -> crate::Result<String> {
        Ok(self.page(None)?)
    }

    /// Writes the page beside the file `policy`, as `NAME.report.html`, and returns its path.
    ///
    /// It replaces only an empty file or another report.
    pub fn write_beside(&self, policy: impl AsRef<Path>) -> crate::Result<PathBuf> {
        let policy = policy.as_ref();
        let path = path_beside(policy);
        Ok(self.write(&path, policy).map(|()| path)?)
    }

    /// Writes the page at `path`, with commands that name `policy`.
    #[doc(hidden)]
    pub fn write(&self, path: &Path, policy: &Path) -> Result<()> {
        write(path, &self.page(Some(policy))?)
    }

    fn page(&self, policy: Option<&Path>) -> Result<String> {
        let name = policy.and_then(Path::file_name).map(|name| name.to_string_lossy());
        let title =
            if self.env.is_empty() { name.as_deref().unwrap_or("An imported policy") } else { &self.env };
        let values = context! {
            title,
            env => &self.env,
            crc => format!("{:08x}", self.crc),
            path => policy.map(|path| path.to_string_lossy().into_owned()),
            for_shell => policy.map(for_shell),
            // A JSON string is also a Python one.
            for_python => policy.map(|path| serde_json::Value::from(path.to_string_lossy()).to_string()),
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

/// Puts a section on a stress test into the report beside `policy`, if there is one on that very file.
pub(crate) fn replace_stress(policy: &PolicyFile, section: &str) -> Result<Option<PathBuf>> {
    let Some(path) = policy.path().map(path_beside).filter(|path| path.is_file()) else { return Ok(None) };
    let page = read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let [start, end] = STRESS_MARKS;
    let parts = page.split_once(start).and_then(|(before, rest)| Some((before, rest.split_once(end)?.1)));
    let Some((before, after)) = parts.filter(|(before, _)| before.contains(&mark_of(policy.model().crc)))
    else {
        return Ok(None);
    };
    write(&path, &[before, start, section, end, after.trim_end()].concat()).map(|()| Some(path))
}

fn path_beside(policy: &Path) -> PathBuf {
    if policy.ends_with(MODEL) {
        policy.with_file_name(REPORT_HTML)
    } else {
        policy.with_extension(REPORT_HTML)
    }
}

fn mark_of(crc: u32) -> String {
    format!("{REPORT_MARK} content=\"{crc:08x}\">")
}

fn write(path: &Path, page: &str) -> Result<()> {
    // The user has not named this path, and the folder may be a stranger's, with a link there that leads anywhere.
    let is_plain = path.symlink_metadata().ok().is_none_or(|found| found.is_file());
    ensure!(is_plain, "cannot write {}: it exists, and is not a plain file", path.display());
    Output::new(path, OutputKind::Report, [])?.write(page.as_bytes())
}

fn for_shell(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}
