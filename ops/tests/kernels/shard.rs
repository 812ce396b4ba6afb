//! Shares a program's trials among several processes.

/// The stretch of the `trials` that `BURN_CHAIN_SHARD` names, or all of them if it is not set.
pub fn of<T>(mut trials: Vec<T>) -> Vec<T> {
    let text = std::env::var("BURN_CHAIN_SHARD").unwrap_or_else(|_| "0/1".to_owned());
    let parsed = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    let (shard, shards): (usize, usize) = parsed.filter(|(i, n)| i < n).unwrap_or_else(|| {
        panic!("BURN_CHAIN_SHARD is `{text}`, expected i/n with i from 0 to n - 1")
    });
    let [start, end] = [shard, shard + 1].map(|edge| edge * trials.len() / shards);
    trials.drain(start..end).collect()
}
