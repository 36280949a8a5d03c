//! Refuses a run that would exhaust the memory, before it starts.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use sysinfo::{CGroupLimits, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// `what` holds this many floats, in this many copies, and `remedy` names the settings that shrink it.
pub(crate) fn check_fits(floats: f64, copies: u32, what: &str, remedy: &str) -> Result<()> {
    let mut system = system()?;
    let limit = own_limits(&mut system).map_or(system.total_memory(), |limits| limits.total_memory);
    let bytes = floats * size_of::<f32>() as f64;
    let (total, each) = (bytes * f64::from(copies), HumanBytes(bytes as u64));
    ensure!(
        total < limit as f64,
        "{what}{} would take {}, and this process may use {} of memory: lower {remedy}",
        if copies > 1 { format!(" ({each}), in {copies} copies,") } else { String::new() },
        HumanBytes(total as u64),
        HumanBytes(limit)
    );
    Ok(())
}

/// What new processes could take without swapping.
pub(crate) fn free_bytes() -> Result<u64> {
    let mut system = system()?;
    let allowed = own_limits(&mut system).map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Ok(system.available_memory().min(allowed.unwrap_or(u64::MAX)))
}

/// The limits of this process's cgroup and of those above it. A Slurm job or a systemd unit is far below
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
