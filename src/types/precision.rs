/// Whether a product may trade the accuracy of small entries for speed.
///
/// Neither choice ever uses TF32, and each gives the same bits for the same input, shapes, options
/// and device. `docs/performance.md` in the repository has the measured errors of both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Computes in f32, or in f64 for f64 factors. On non-negative chains each entry is accurate,
    /// and not only each row. On CUDA a long product of dense, signed factors is split as in
    /// [`Fast`](Self::Fast), since that then errs no more than the plain loop.
    #[default]
    Full,
    /// Splits each factor into two f16 parts and multiplies those on tensor cores.
    ///
    /// It applies on CUDA, to f32, f16 and bf16 factors: to the products of stacks of size 64 and
    /// up and of tables of size 32 and up. That includes the partial products by which a few long
    /// chains are scanned or differentiated. A complex table counts as a real one of twice its size.
    /// Everything else is computed as in [`Full`](Self::Full): steps that write states or gradients,
    /// f64, Markov chains, complex stacks, smaller factors, and all work on a backend without
    /// tensor cores.
    ///
    /// - Each step is accurate in norm, row by row. An entry under a thousandth of its row's largest
    ///   may keep only nine bits, which shows if it later comes to dominate. Chains like an HMM's
    ///   belong in `Full`.
    /// - Long products do not systematically shrink, and those of signed permutations are exact.
    /// - A stretch of factors whose entries are too far apart, or not finite, is done again as in
    ///   `Full`. So no row overflows or underflows, and a NaN stays in its own chain. A chain made
    ///   of such stretches is slower than in `Full`.
    Fast,
}
