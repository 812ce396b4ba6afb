//! Seeded random numbers, with which a result is shaken to show how much it hangs on its roundings.

/// Knuth's linear congruential generator. Each has the same seed, so that a verdict repeats.
#[derive(Debug, Clone, Default)]
pub struct Draws(u64);

impl Draws {
    /// A number in `[-1, 1)`, from the high bits of the state.
    #[inline]
    pub fn draw(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0 as i64 as f64 / (1u64 << 63) as f64
    }
}
