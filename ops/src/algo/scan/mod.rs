//! Scans: carrying a start through chains, y ← y·M + b, to its last state or to every state.
//!
//! Every method has one contract. Given one segment of a group of chains and the state that each
//! chain starts it in (the carry-in), it writes the state that each ends it in (the carry-out), and
//! the states on the way if they are wanted. [`Scan`] takes the segments and the groups in turn.
//!
//! | Method | Suits | Work in a vector's step |
//! |---|---|---|
//! | [`serial`] | Batches that fill the device | d² |
//! | [`reduce_then_scan`] | A few long chains | d³ |
//! | [`spread`] | A few real vectors through large factors | d² |
//! | [`staged`] | Hundreds of real vectors or more, up to d = 12 | d² |
//! | [`block`] | Fewer real vectors up to d = 4 | d³, with each factor read once |
//! | [`hmm`] | A vector of logarithms through a Markov chain | d² |
//! | [`extended`] | Chains that another method marked for repair | d² if short, else d³, in a far dearer arithmetic |
//!
//! Before a serial scan, a reduce-then-scan or a spread scan of a vector, a long call may try runs that start from a [`guess`].
//!
//! Every state of a few chains of large matrices may come by a serial scan in thin [`panels`].
//!
//! A new method is a variant of [`ScanMethod`] and a file here, with its choice and whatever
//! scratch and passes it has beyond one launch.

mod block;
mod extended;
mod guess;
mod hmm;
mod panels;
mod plan;
mod reduce_then_scan;
mod run;
mod serial;
mod spread;
mod staged;

pub use guess::GuessScan;
pub use plan::{ScanMethod, ScanPlan};
pub use reduce_then_scan::Level;
pub use run::{Role, Scan, first_states, probe_start};
pub use spread::beats_whole_products;
