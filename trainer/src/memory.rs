//! Refuses a run that would exhaust the memory, before it starts.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use sysinfo::{CGroupLimits, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Fails unless `copies` times `floats` fit the memory. `what` names them, and `remedy` names the settings that shrink it.
pub(crate) fn check_fits(floats: f64, copies: u32, what: &str, remedy: &str) -> Result<()> {
    let mut system = system()?;
    let limit = own_limits(&mut system).map_or(system.total_memory(), |limits| limits.total_memory);
    let bytes = floats * size_of::<f32>() as f64;
    let total = bytes * f64::from(copies);
    let each = HumanBytes(bytes as u64);
    ensure!(
        total < limit as f64,
        "{what}{} would take {}, and this process may use {} of memory: lower {remedy}",
        if copies > 1 { format!(" ({each}), in {copies} copies,") } else { String::new() },
        HumanBytes(total as u64),
        HumanBytes(limit)
    );
    Ok(())
}

/// Returns the memory that new processes could take without swapping.
pub(crate) fn free_bytes() -> Result<u64> {
    let mut system = system()?;
    let allowed = own_limits(&mut system).map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Ok(system.available_memory().min(allowed.unwrap_or(u64::MAX)))
}

/// Returns the limits of this process's cgroup and of those above it. A Slurm job or a systemd unit is far below
/// the root cgroup, which is all that the system's own limits describe.
fn own_limits(system: &mut System) -> Option<CGroupLimits> {
    let pid = sysinfo::get_current_pid().ok()?;
    let only_itself = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_itself);
    system.process(pid).and_then(sysinfo::Process::cgroup_limits).or_else(|| system.cgroup_limits())
}

fn system() -> Result<System> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    Ok(System::new_with_specifics(ram)?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::read_to_string;
    use std::path::Path;

    use super::*;

    /// Returns the lowest limit on this process's cgroup and on those above it, from the kernel's v1 or v2 files.
    fn kernels_limit() -> Option<u64> {
        let memberships = read_to_string("/proc/self/cgroup").unwrap();
        let limit = |line: &str| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            let (root, file) = match controllers {
                "" => ("/sys/fs/cgroup", "memory.max"),
                "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
                _ => return None,
            };
            let read =
                |group| read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
            Path::new(group).ancestors().filter_map(read).min()
        };
        memberships.lines().filter_map(limit).min()
    }

    #[test]
    fn a_run_must_fit_the_limit_of_its_own_cgroup() {
        let limit = system().unwrap().total_memory().min(kernels_limit().unwrap_or(u64::MAX));
        let floats = (limit / 4) as f64;
        check_fits(floats - 1.0, 1, "the buffer", "--buffer").unwrap();
        let refusal = check_fits(floats + 1.0, 1, "the buffer", "--buffer").unwrap_err().to_string();
        assert!(refusal.contains(&format!("may use {} of memory", HumanBytes(limit))), "{refusal}");
    }
}
