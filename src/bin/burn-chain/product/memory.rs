//! Refusing matrices that the machine's memory cannot hold, before any of them is allocated.

use indicatif::HumanBytes;
use sysinfo::System;

use super::input::Matrices;
use crate::Result;

/// What a job holds at once for each real entry of the product: a factor, the running product with an
/// exponent for each entry, the copies that a join makes of it, and its JSON.
const BYTES_PER_ENTRY: u64 = 256;

/// Checks that there is room for the product, and for the matrices too if they are a table.
pub fn admit(matrices: &Matrices, is_table: bool) -> Result<()> {
    let (name, size, limit) = (&matrices.name, matrices.size as u64, limit());
    let per_entry = BYTES_PER_ENTRY * matrices.widening().pow(2) as u64;
    let largest = (limit / per_entry).isqrt();
    let room = format!("the {} of memory that this process may use", HumanBytes(limit));
    if size > largest {
        return Err(format!(
            "{name}: a side of {size} is too large for {room}; the limit is {largest}, at \
             {per_entry} bytes for each entry of the product"
        )
        .into());
    }
    let table = if is_table { matrices.bytes_to_read_all() } else { 0 };
    let needed = table.saturating_add(size * size * per_entry);
    if needed > limit {
        let needed = HumanBytes(needed);
        return Err(format!("{name}: the table is too large for {room}; it needs {needed}").into());
    }
    Ok(())
}

/// The least of the machine's memory, the container's, and the limits that `ulimit` sets.
fn limit() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A machine that does not tell its memory reports none.
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    let container = machine.and_then(|_| system.cgroup_limits()).map(|group| group.total_memory);
    let limits = machine.into_iter().chain(container);
    #[cfg(unix)]
    let limits = {
        let own = [rlimit::Resource::AS, rlimit::Resource::DATA];
        limits.chain(own.into_iter().flat_map(rlimit::Resource::get_soft))
    };
    limits.min().unwrap_or(u64::MAX)
}
