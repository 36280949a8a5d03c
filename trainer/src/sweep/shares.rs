//! Divides this machine's cores, RAM and GPUs among the jobs that run at once.

use std::num::NonZeroUsize;

use anyhow::Result;

use super::arguments::Limits;
use crate::memory;

pub(super) const DEFAULT_JOBS: usize = 6;
pub(super) const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

pub(super) struct Machine {
    cores: usize,
    free_mebibytes: u64,
    /// The GPUs, as [`VISIBLE_GPUS`] names them.
    gpus: Vec<String>,
}

/// The resources of one running job.
#[derive(Debug, PartialEq)]
pub(super) struct Share {
    pub threads: usize,
    pub gpu: Option<String>,
}

impl Machine {
    pub(super) fn this() -> Result<Self> {
        let gpus = match std::env::var(VISIBLE_GPUS) {
            Ok(names) => names.split(',').take(gpu_count()).map(str::to_owned).collect(),
            Err(_) => (0..gpu_count()).map(|index| index.to_string()).collect(),
        };
        Ok(Self {
            cores: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            free_mebibytes: memory::free_bytes()? >> 20,
            gpus,
        })
    }

    /// Returns a share for each job that can run at once. There are `jobs` in all, and the largest needs `mebibytes`.
    pub(super) fn shares(&self, jobs: usize, mebibytes: u64, limits: &Limits) -> Vec<Share> {
        let threads = limits.threads.map(NonZeroUsize::get);
        let room = (self.cores / threads.unwrap_or(1)).min((self.free_mebibytes / mebibytes.max(1)) as usize);
        let count = limits.jobs.map_or(room.clamp(1, DEFAULT_JOBS), NonZeroUsize::get).min(jobs);
        let share = |index: usize| Share {
            threads: threads.unwrap_or((self.cores / count + usize::from(index < self.cores % count)).max(1)),
            gpu: self.gpus.iter().cycle().nth(index).cloned(),
        };
        (0..count).map(share).collect()
    }
}

fn gpu_count() -> usize {
    #[cfg(feature = "torch")]
    return tch::Cuda::device_count() as usize;
    #[cfg(not(feature = "torch"))]
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(jobs: usize, threads: usize) -> Limits {
        Limits { jobs: NonZeroUsize::new(jobs), threads: NonZeroUsize::new(threads) }
    }

    #[test]
    fn six_jobs_run_unless_cores_or_memory_are_short_or_a_number_is_given() {
        for (cores, free_mebibytes, jobs, limits, expected) in [
            (16, 64_000, 49, limits(0, 0), vec![3, 3, 3, 3, 2, 2]),
            (2, 64_000, 49, limits(0, 0), vec![1, 1]),
            (16, 2500, 49, limits(0, 0), vec![8, 8]),
            (16, 500, 49, limits(0, 0), vec![16]),
            (16, 64_000, 2, limits(0, 0), vec![8, 8]),
            (16, 64_000, 49, limits(0, 5), vec![5, 5, 5]),
            (2, 500, 49, limits(3, 0), vec![1, 1, 1]),
        ] {
            let shares = Machine { cores, free_mebibytes, gpus: Vec::new() }.shares(jobs, 1000, &limits);
            assert_eq!(shares.iter().map(|share| share.threads).collect::<Vec<_>>(), expected);
            assert!(shares.iter().all(|share| share.gpu.is_none()));
        }
    }

    #[test]
    fn the_gpus_are_dealt_in_turn() {
        let machine = Machine { cores: 8, free_mebibytes: 64_000, gpus: vec!["2".into(), "5".into()] };
        let gpus = machine.shares(3, 1000, &limits(0, 0)).into_iter().map(|share| share.gpu.unwrap());
        assert_eq!(gpus.collect::<Vec<_>>(), ["2", "5", "2"]);
    }
}
