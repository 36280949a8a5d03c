//! A project's jobs in Slurm's queue, on whichever cluster they were sent to.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::write_atomically;
use xxhash_rust::xxh64::xxh64;

use super::{Project, say};

/// This file names the clusters of the latest submission, and is empty for the local cluster.
const CLUSTERS: &str = "slurm-clusters.txt";
/// This is Slurm's own default for `MaxArraySize`.
const DEFAULT_MAX_ARRAY_SIZE: usize = 1001;
/// The queue is polled less often as the wait grows, to spare Slurm's controller.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A failing `squeue` is retried for this long, which is enough for a controller to restart.
const MAX_SILENCE: Duration = Duration::from_secs(600);

pub(super) struct Queue {
    /// The Slurm job name of all the project's jobs. They are found by this name alone, so no job id has to be stored.
    pub name: String,
    /// The value of `--clusters`, which is empty for the local cluster.
    clusters: String,
    record: PathBuf,
}

impl Queue {
    /// Returns the queue to which `sbatch` sends jobs, given these options.
    pub(super) fn requested(project: &Project, options: &[String]) -> Result<Self> {
        let hash = xxh64(project.folder().canonicalize()?.as_os_str().as_bytes(), 0);
        let clusters =
            clusters_in(options).map(str::to_owned).or_else(|| std::env::var("SBATCH_CLUSTERS").ok());
        Ok(Self {
            name: format!("sweep-{hash:016x}"),
            clusters: clusters.unwrap_or_default(),
            record: project.folder().join(CLUSTERS),
        })
    }

    /// Returns the queue to which the project last sent jobs, whatever this sweep's options are.
    pub(super) fn last_used(project: &Project, options: &[String]) -> Result<Self> {
        let queue = Self::requested(project, options)?;
        match std::fs::read_to_string(&queue.record) {
            Ok(clusters) => Ok(Self { clusters: clusters.trim().into(), ..queue }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(queue),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", queue.record.display())),
        }
    }

    /// Submits a batch script, and returns the id of its job. Of several clusters, Slurm picks one, which later jobs go to as well.
    pub(super) fn submit(&mut self, sbatch: &mut Command, script: &[&OsStr]) -> Result<String> {
        sbatch.arg("--parsable").arg(format!("--job-name={}", self.name)).args(self.clusters_flag());
        let answer = output(sbatch.args(script))?;
        let (id, cluster) = answer.trim().split_once(';').unwrap_or((answer.trim(), ""));
        if !cluster.is_empty() {
            self.clusters = cluster.into();
        }
        // The record is written only after a submission succeeds, as a cluster that does not exist would stop
        // every rerun.
        write_atomically(&self.record, self.clusters.as_bytes())?;
        Ok(id.into())
    }

    /// Returns the maximum number of jobs in one array.
    pub(super) fn max_array_size(&self) -> usize {
        // `scontrol` takes one cluster at a time.
        let limit = |cluster: &str| {
            let mut scontrol = client("scontrol");
            scontrol.args((!cluster.is_empty()).then(|| format!("--clusters={cluster}")));
            array_limit_in(&output(scontrol.args(["show", "config"])).ok()?)
        };
        let limits = self.clusters.split(',').map(|cluster| limit(cluster).unwrap_or(DEFAULT_MAX_ARRAY_SIZE));
        limits.min().unwrap_or(DEFAULT_MAX_ARRAY_SIZE).max(1)
    }

    /// Waits until none of the jobs is in the queue. An interrupt cancels them.
    pub(super) fn wait_until_empty(&self, interrupt: &AtomicBool) -> Result<()> {
        let mut start = Instant::now();
        let mut last_answer = Instant::now();
        let mut shown = String::new();
        let mut is_cancelled = false;
        loop {
            let is_due = |is_cancelled: bool| !is_cancelled && interrupt.load(Ordering::Relaxed);
            if is_due(is_cancelled) {
                output(self.client("scancel").args(["--me", "--name", &self.name]))?;
                (is_cancelled, start) = (true, Instant::now());
            }
            let news = match self.states() {
                Ok(jobs) if jobs.is_empty() => return Ok(()),
                Ok(jobs) => {
                    last_answer = Instant::now();
                    jobs
                }
                Err(error) if last_answer.elapsed() < MAX_SILENCE => format!("{error:#}"),
                Err(error) => {
                    return Err(error.context("the jobs may still be running; a rerun waits for them"));
                }
            };
            if news != shown {
                say(format!("slurm: {news}"));
                shown = news;
            }
            let next = Instant::now() + (start.elapsed() / 20).clamp(MIN_PAUSE, MAX_PAUSE);
            while Instant::now() < next && !is_due(is_cancelled) {
                std::thread::sleep(MIN_PAUSE / 10);
            }
        }
    }

    /// Describes how many of the jobs are in each state. The text is empty once all have ended.
    pub(super) fn states(&self) -> Result<String> {
        let flags = ["--me", "--all", "--array", "--noheader", "--format=%T (%r)", "--name", &self.name];
        let lines = output(self.client("squeue").args(flags))?;
        let mut counts = BTreeMap::new();
        // With `--clusters`, each cluster's jobs may have a heading.
        for state in lines.lines().filter(|line| !line.is_empty() && !line.starts_with("CLUSTER:")) {
            *counts.entry(state.trim_end_matches(" (None)")).or_insert(0) += 1;
        }
        let counted = counts.iter().map(|(state, count)| format!("{count} {state}"));
        Ok(counted.collect::<Vec<_>>().join(", "))
    }

    fn client(&self, program: &str) -> Command {
        let mut command = client(program);
        command.args(self.clusters_flag());
        command
    }

    fn clusters_flag(&self) -> Option<String> {
        (!self.clusters.is_empty()).then(|| format!("--clusters={}", self.clusters))
    }
}

/// Returns the value of the last `--clusters` or `-M` among `sbatch`'s options.
fn clusters_in(options: &[String]) -> Option<&str> {
    options.iter().enumerate().rev().find_map(|(index, option)| match option.as_str() {
        "-M" | "--clusters" | "--cluster" => options.get(index + 1).map(String::as_str),
        _ => ["--clusters=", "--cluster=", "-M"].iter().find_map(|flag| option.strip_prefix(flag)),
    })
}

/// Returns the lower of the two limits on an array's size that `scontrol show config` may list.
fn array_limit_in(config: &str) -> Option<usize> {
    let limits = config.lines().flat_map(|line| {
        let size = line.strip_prefix("MaxArraySize").map(|rest| rest.trim_start_matches([' ', '=']));
        let tasks = line.split_once("max_array_tasks=").and_then(|(_, rest)| rest.split(',').next());
        size.into_iter().chain(tasks)
    });
    limits.filter_map(|limit| limit.trim().parse().ok()).min()
}

/// Returns a Slurm command without its environment variables, such as `SQUEUE_STATES`, which could hide some of the jobs.
fn client(program: &str) -> Command {
    let mut command = Command::new(program);
    let prefix = format!("{}_", program.to_uppercase());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(prefix.as_bytes())) {
        command.env_remove(name);
    }
    command
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let missing = || format!("cannot run `{program}`: --on slurm needs a machine with Slurm's commands");
    let output = command.stdin(Stdio::null()).output().with_context(missing)?;
    ensure!(
        output.status.success(),
        "`{program}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_cluster_is_read() {
        for options in ["--clusters=a,b", "--mem=1G -M a,b", "-Ma,b", "--clusters=old --cluster a,b -pgpu"] {
            let options: Vec<_> = options.split(' ').map(str::to_owned).collect();
            assert_eq!(clusters_in(&options), Some("a,b"), "{options:?}");
        }
        assert_eq!(clusters_in(&["--cluster-constraint=fast".into()]), None);
    }

    #[test]
    fn the_lower_limit_on_an_array_counts() {
        let size = "MaxArraySize            = 40001\nMaxJobCount             = 10\n";
        assert_eq!(array_limit_in(size), Some(40_001));
        let both = format!("{size}SchedulerParameters     = defer,max_array_tasks=500,bf_continue\n");
        assert_eq!(array_limit_in(&both), Some(500));
    }
}
