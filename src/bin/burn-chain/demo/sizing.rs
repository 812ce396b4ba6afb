//! Choosing a length that keeps a device busy for a few seconds.
//!
//! A stream holds back millions of indices before it computes, so pushing until a deadline could
//! queue an hour's work on a slow device. The rate is measured on short, whole runs instead.

use std::time::Duration;

const TARGET: Duration = Duration::from_secs(5);
/// A trial this long is mostly arithmetic, not fixed costs.
const TELLING: Duration = Duration::from_millis(300);
const FIRST_TRIAL: u64 = 16;
const GROWTH: u64 = 4;

/// The length that takes about five seconds, given a way to time a run of any length.
pub fn length<E>(mut time: impl FnMut(u64) -> Result<Duration, E>) -> Result<u64, E> {
    let mut trial = FIRST_TRIAL;
    loop {
        // Any new length may compile a new kernel, so a slow trial counts only the second time.
        if time(trial)? >= TELLING {
            let warm = time(trial)?;
            if warm >= TELLING {
                return Ok(two_digits(trial as f64 * TARGET.div_duration_f64(warm)));
            }
        }
        trial *= GROWTH;
    }
}

/// Rounds to two significant digits, and to at least 1.
fn two_digits(length: f64) -> u64 {
    let length = (length as u64).max(1);
    let unit = 10u64.pow(length.ilog10().saturating_sub(1));
    (length + unit / 2) / unit * unit
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::time::Duration;

    use super::length;

    #[test]
    fn fills_five_seconds_at_any_rate_though_every_new_length_compiles() {
        for (rate, expected) in [(1e3, 5_000), (4e7, 200_000_000)] {
            let mut compiled = HashSet::new();
            let chosen = length(|factors| {
                let compiling = if compiled.insert(factors) { 2.0 } else { 0.0 };
                Ok::<_, ()>(Duration::from_secs_f64(compiling + factors as f64 / rate))
            });
            assert_eq!(chosen, Ok(expected));
        }
    }

    #[test]
    fn stops_at_a_failed_trial() {
        assert_eq!(length(|_| Err("device lost")), Err("device lost"));
    }
}
