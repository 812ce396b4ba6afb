//! Joining the stretches of a chain that the ranks of an MPI job hold.

use core::iter;

use mpi::traits::{Communicator, Root};

use super::{ComputedIn, Partial};
use crate::types::host::Extended;
use crate::types::host::number::Number;
use crate::types::{Result, Side};

impl Partial {
    /// The product of every rank's stretch, in rank order: rank 0's, then rank 1's, and so on.
    /// Needs the feature `mpi`, and takes a communicator of the [`mpi`] crate.
    ///
    /// Every rank must call it, and every rank gets the result. A rank with no factors passes the
    /// `Partial` of an empty stream. Only rank 0's stream may have a
    /// [`start`](crate::ChainStream::start). Each rank does one [`then`](Self::then) for each of the
    /// others, and holds only a few matrices at a time.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// use burn_chain::ChainStream;
    /// use mpi::traits::Communicator;
    ///
    /// let universe = mpi::initialize().expect("MPI starts once");
    /// let world = universe.world();
    ///
    /// let table = Tensor::<Flex, 3>::from_data([[[1., 1.], [1., 0.]]], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?;
    /// stream.push_indices(&[0; 5])?;
    /// let whole = stream.partial()?.all_reduce(&world)?;
    /// assert_eq!(whole.factors(), 5 * world.size() as u64);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`then`](Self::then), with a rank's stretch as `later`. Every rank gets the error,
    /// so none is left waiting. A chain whose stretches cancel must be multiplied on one rank.
    pub fn all_reduce(&self, communicator: &impl Communicator) -> Result<Partial> {
        let mut whole = self.broadcast(communicator, 0);
        for rank in 1..communicator.size() {
            // All ranks join the same values, so they leave this loop at the same turn. Processors
            // of two kinds may round a loss differently, so rank 0's figure stands for all.
            let (joined, mut lost) = whole.joined(&self.broadcast(communicator, rank))?;
            communicator.process_at_rank(0).broadcast_into(&mut lost);
            whole = joined.unless_it_lost(lost)?;
        }
        Ok(whole)
    }

    /// The value that `rank` holds.
    fn broadcast(&self, communicator: &impl Communicator, rank: mpi::Rank) -> Partial {
        let root = communicator.process_at_rank(rank);
        let left = u64::from(self.side == Side::Left);
        let (size, entries) = (self.size() as u64, self.mantissa.len() as u64);
        let mut head = [self.factors, size, entries, left, self.computed_in as u64];
        root.broadcast_into(&mut head[..]);
        let [factors, size, entries, left, computed_in] = head;

        let (size, side) = (size as usize, if left == 1 { Side::Left } else { Side::Right });
        let zeros = iter::repeat_n(Number::new(0.0, 0), entries as usize);
        let mut rows = if rank == communicator.rank() {
            self.rows()
        } else {
            Extended::from_numbers(zeros, size)
        };
        root.broadcast_into(&mut rows.mantissas[..]);
        root.broadcast_into(&mut rows.exponents[..]);
        Partial::new(&rows, factors, side, ComputedIn::ALL[computed_in as usize])
    }
}
