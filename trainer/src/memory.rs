//! Refuses a run that would exhaust the memory, before it starts.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// `what` holds this many floats, in this many copies, and `remedy` names the settings that shrink it.
pub(crate) fn check_fits(floats: f64, copies: u32, what: &str, remedy: &str) -> Result<()> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    let limit = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    let bytes = floats * size_of::<f32>() as f64;
    let (total, each) = (bytes * f64::from(copies), HumanBytes(bytes as u64));
    ensure!(
        total < limit as f64,
        "{what}{} would take {}, and this machine has {} of memory: lower {remedy}",
        if copies > 1 { format!(" ({each}), in {copies} copies,") } else { String::new() },
        HumanBytes(total as u64),
        HumanBytes(limit)
    );
    Ok(())
}
