//! Refuses a job that needs more memory than this process may have, since running out can't be caught.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Error, Result};

/// Asking takes about a millisecond, which small fits would notice. The program itself needs about this much.
const TRIFLING_BYTES: usize = 32 << 20;

/// Checks that there is room for this many more `bytes`, which a fit is about to take.
pub fn require_memory(bytes: usize) -> Result<()> {
    if bytes < TRIFLING_BYTES {
        return Ok(());
    }
    let lack = match room() {
        Some((room, limit)) if room < bytes as u64 => format!("{limit} has room for {}", in_words(room)),
        _ if is_granted(bytes) => return Ok(()),
        _ => "this process is allowed less, as by `ulimit -v`".into(),
    };
    Err(Error::Usage(format!(
        "this job needs about {} more memory, and {lack}; lower --walkers, or fit less data",
        in_words(bytes as u64)
    )))
}

/// The bytes that this process can still fill before it is killed, and what sets that limit.
fn room() -> Option<(u64, &'static str)> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, ProcessRefreshKind::nothing());
    // Other systems make room as it is needed, by compressing or with a page file that grows.
    let physical = if cfg!(target_os = "linux") { system.available_memory() } else { system.total_memory() };
    // A cgroup's own count of what is free leaves out the page cache, which gives way.
    let group = system.process(id).and_then(|process| process.cgroup_limits());
    let group = group.filter(|group| group.total_memory < system.total_memory());
    let allotted =
        group.map(|group| (group.total_memory.saturating_sub(group.rss), "its cgroup (its job or container)"));
    allotted.into_iter().chain([(physical + system.free_swap(), "the machine")]).min()
}

/// Whether the allocator would hand out this much. No page is touched.
fn is_granted(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = trial.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(trial);
    is_granted
}

fn in_words(bytes: u64) -> String {
    if bytes < 1_000_000_000 { format!("{} MB", bytes / 1_000_000) } else { format!("{:.1} GB", bytes as f64 / 1e9) }
}
