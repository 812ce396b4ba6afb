//! The results that a call can ask for.

/// The result that is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Product,
    Prefixes,
    Suffixes,
    Apply,
    States,
    Affine,
    ScaledProduct(View),
    ScaledApply(View),
    ScaledPrefixes(View),
    ScaledStates(View),
    Filtered,
    /// So many paths of each chain, from a seed. The loop does not give them.
    Samples(usize, u64),
    Total,
    TotalF64,
    Marginals,
    BestPath,
}

impl Ask {
    pub fn has_start(self) -> bool {
        matches!(self, Self::Apply | Self::States | Self::Affine | Self::ScaledApply(_))
            || matches!(self, Self::ScaledStates(_) | Self::Filtered)
            || self.has_end()
    }

    pub fn has_end(self) -> bool {
        matches!(self, Self::Total | Self::TotalF64 | Self::Marginals | Self::BestPath)
    }

    pub fn has_gradients(self) -> bool {
        !matches!(self, Self::TotalF64 | Self::Marginals)
    }

    pub fn has_steps(self) -> bool {
        matches!(
            self,
            Self::Prefixes | Self::Suffixes | Self::States | Self::Affine | Self::Marginals
        ) || matches!(self, Self::ScaledPrefixes(_) | Self::ScaledStates(_) | Self::Filtered)
    }

    pub fn is_scaled(self) -> bool {
        matches!(
            self,
            Self::ScaledProduct(_)
                | Self::ScaledApply(_)
                | Self::ScaledPrefixes(_)
                | Self::ScaledStates(_)
        )
    }

    pub fn view(self) -> View {
        match self {
            Self::ScaledProduct(view)
            | Self::ScaledApply(view)
            | Self::ScaledPrefixes(view)
            | Self::ScaledStates(view) => view,
            _ => View::Tensor,
        }
    }
}

/// The method by which a scaled result is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Tensor,
    Mantissa,
    LogAbs,
    LogSum,
    LogNorm,
}

pub const VIEWS: [View; 5] =
    [View::Tensor, View::Mantissa, View::LogAbs, View::LogSum, View::LogNorm];

impl View {
    pub fn is_log(self) -> bool {
        !matches!(self, Self::Tensor | Self::Mantissa)
    }

    /// The entries that it makes of a row of `size`.
    pub fn width(self, size: usize) -> usize {
        if matches!(self, Self::LogSum | Self::LogNorm) { 1 } else { size }
    }
}
