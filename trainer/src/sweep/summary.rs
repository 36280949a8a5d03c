//! What a sweep prints.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::decimals;
use serde::Serialize;

use super::job::OUTPUT;
use super::{Job, Project, State};

/// A job as `--json` and `jobs.csv` show it.
#[derive(Serialize)]
pub(crate) struct Row {
    pub env: String,
    pub algo: String,
    pub variant: String,
    pub seed: u64,
    pub status: &'static str,
    pub mean_return: Option<f64>,
    pub float_mean_return: Option<f64>,
    pub gate: Option<String>,
    pub steps: Option<u64>,
    pub full_steps: u64,
    pub train_seconds: Option<f64>,
    pub flash_bytes: Option<usize>,
    pub ram_bytes: Option<usize>,
    pub run_dir: PathBuf,
    pub policy: Option<PathBuf>,
    pub error: Option<String>,
}

impl Row {
    pub(super) fn new(project: &Project, job: &Job) -> Result<Self> {
        let run_dir = project.folder_for(job);
        let (status, scores, error) = match State::read(&run_dir)? {
            State::Finished(scores) => ("finished", Some(scores), None),
            State::Failed { error } => ("failed", None, Some(error)),
            State::Unfinished => ("unfinished", None, None),
        };
        let scores = scores.as_ref();
        Ok(Self {
            env: job.env.clone(),
            algo: job.algo.clone(),
            variant: job.variant.clone(),
            seed: job.seed,
            status,
            mean_return: scores.map(|scores| scores.mean_return),
            float_mean_return: scores.map(|scores| scores.float_mean_return),
            gate: scores.map(|scores| scores.gate.clone()),
            steps: scores.map(|scores| scores.steps),
            full_steps: job.full_steps,
            train_seconds: scores.map(|scores| scores.train_seconds),
            flash_bytes: scores.map(|scores| scores.flash_bytes),
            ram_bytes: scores.map(|scores| scores.ram_bytes),
            policy: scores.map(|_| PolicyFile::named_by(&run_dir)),
            run_dir,
            error,
        })
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.policy.is_some()
    }

    fn name(&self) -> impl fmt::Display {
        self.run_dir.file_name().unwrap_or_default().display()
    }
}

#[derive(Serialize)]
pub(super) struct Summary {
    project_dir: PathBuf,
    report: PathBuf,
    jobs: Vec<Row>,
}

impl Summary {
    pub(super) fn new(project: &Project, jobs: &[Job], report: PathBuf) -> Result<Self> {
        let jobs = jobs.iter().map(|job| Row::new(project, job)).collect::<Result<_>>()?;
        Ok(Self { project_dir: project.folder().to_owned(), report, jobs })
    }

    /// Fails unless every job is finished, and names the others.
    pub(super) fn check(&self, is_interrupted: bool) -> Result<()> {
        let left: Vec<&Row> = self.jobs.iter().filter(|job| !job.is_finished()).collect();
        if left.is_empty() {
            return Ok(());
        }
        let count = left.len();
        let all = self.jobs.len();
        ensure!(!is_interrupted, "interrupted with {count} of {all} jobs left; the same command goes on");
        let describe = |job: &&Row| {
            let cause = job.error.as_deref().unwrap_or("it was stopped").replace('\n', "\n    ");
            format!("\n  {}: {cause}\n    see {}", job.name(), job.run_dir.join(OUTPUT).display())
        };
        let causes: String = left.iter().map(describe).collect();
        bail!("{count} of {all} jobs did not finish; the same command tries them again{causes}")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.jobs.iter().map(|job| job.name().to_string().len()).max().unwrap_or_default();
        for job in &self.jobs {
            write!(f, "{:width$}  ", job.name().to_string())?;
            match job.mean_return.zip(job.float_mean_return) {
                Some((quantized, float)) => {
                    writeln!(f, "{quantized:8.0$} quantized, {float:8.0$} in floats", decimals(float))?
                }
                None => writeln!(f, "{}", job.status)?,
            }
        }
        writeln!(f, "report  {}", self.report.display())
    }
}

#[derive(Serialize)]
pub(super) struct DryRun {
    jobs: Vec<Planned>,
}

#[derive(Serialize)]
struct Planned {
    env: String,
    algo: String,
    variant: String,
    seed: u64,
    run_dir: PathBuf,
    /// The command that trains the same policy outside the sweep.
    command: String,
}

impl DryRun {
    pub(super) fn new(jobs: &[Job], project: &Path) -> Result<Self> {
        let plan = |job: &Job| {
            let Job { env, algo, variant, seed, preset, config, mut settings, .. } = job.clone();
            // A single run refuses a setting that does nothing in it.
            settings.retain(|setting| setting.split_once('=').is_none_or(|(key, _)| !job.ignores(key)));
            let run_dir = project.join(job.name());
            let mut command = "trainer".to_owned();
            let flags = [("env", env.clone()), ("algo", algo.clone()), ("seed", seed.to_string())]
                .into_iter()
                .chain(preset.map(|name| ("preset", name)))
                .chain(config.map(|path| ("config", path.display().to_string())))
                .chain(settings.into_iter().map(|setting| ("set", setting)));
            for (flag, value) in flags {
                command += &format!(" --{flag} {}", shlex::try_quote(&value)?);
            }
            Ok(Planned { env, algo, variant, seed, run_dir, command })
        };
        Ok(Self { jobs: jobs.iter().map(plan).collect::<Result<_>>()? })
    }
}

impl fmt::Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.jobs.iter().try_for_each(|job| writeln!(f, "{}", job.command))
    }
}
