//! Takes several rows through stretches of one chain at once, with a matrix product for each symbol.
//!
//! One row through a matrix reads `d²` entries for `d²` multiply-adds, so memory sets its pace. Here
//! each row, a *lane*, waits in the queue of the matrix that it needs next, and a whole queue crosses
//! its matrix in one product. The queues are served in the order in which they formed. A Markov chain
//! has one queue. The groups follow from the indices alone, so the bits repeat.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;

use super::guess::{End, Guess};
use crate::cpu::chain::walk::{Direction, Stage, Walk};

/// Smaller factors cost less to multiply by than to queue for.
const LEAST_SIZE: usize = 9;
/// A matrix is worth holding if the chain uses it this often, on average.
const LEAST_USES: usize = 4;
/// Among more matrices than this, lanes would seldom meet.
const MOST_MATRICES: usize = 1 << 12;
/// The most entries that are held for tables, if this many chains of a batch are under way at once.
const MOST_ENTRIES: usize = 1 << 25;
const CHAINS_AT_ONCE: usize = 16;

pub struct Lanes<'a, S: Guess> {
    pub walk: Walk<'a, S::Entry>,
    /// Each matrix, from its first use on. It is empty if lanes are not grouped.
    held: Vec<OnceLock<S::Held>>,
}

impl<'a, S: Guess> Lanes<'a, S> {
    pub fn new(walk: &Walk<'a, S::Entry>) -> Self {
        let (size, chains) = (walk.options.size, walk.options.chains().min(CHAINS_AT_ONCE));
        let most = (MOST_ENTRIES / (size * size * chains)).clamp(1, MOST_MATRICES);
        let worthwhile = |&count: &usize| count <= most.min(walk.steps / LEAST_USES);
        let count = walk.recurring().filter(worthwhile).filter(|_| size >= LEAST_SIZE);
        Self {
            walk: walk.clone(),
            held: (0..count.unwrap_or(0)).map(|_| OnceLock::new()).collect(),
        }
    }

    /// How many matrices the lanes are grouped by, if they are grouped.
    pub fn symbols(&self) -> Option<usize> {
        (!self.held.is_empty()).then_some(self.held.len())
    }

    /// Takes each state through its own steps.
    pub fn advance(&self, states: &mut [S], steps: impl IntoIterator<Item = Range<usize>>) {
        if self.symbols().is_some() {
            return self.watch(states, steps, |_, _, _| ());
        }
        let mut walk = self.walk.clone();
        states.iter_mut().zip(steps).for_each(|(state, steps)| walk.traverse(state, steps));
    }

    /// [`advance`](Self::advance), through one step or more, which returns each lane's last.
    pub fn finish(&self, states: &mut [S], steps: &[Range<usize>]) -> Vec<End<S>> {
        self.advance(states, steps.iter().map(|steps| steps.start..steps.end - 1));
        let before: Vec<_> = states.iter().map(S::rows).collect();
        self.advance(states, steps.iter().map(|steps| steps.end - 1..steps.end));
        let lanes = steps.iter().zip(before).zip(states);
        lanes
            .map(|((steps, before), state)| End {
                step: steps.end - 1,
                before,
                after: state.rows(),
            })
            .collect()
    }

    /// [`advance`](Self::advance), which shows `watch` the lane, the step and the state after each.
    pub fn watch(
        &self,
        states: &mut [S],
        steps: impl IntoIterator<Item = Range<usize>>,
        mut watch: impl FnMut(usize, usize, &S),
    ) {
        let mut walk = self.walk.clone();
        let mut steps: Vec<_> = steps.into_iter().collect();
        let (mut queues, mut order) = (vec![Vec::new(); self.held.len()], VecDeque::new());
        let (mut group, mut scratch) = (Vec::from_iter(0..states.len()), [Vec::new(), Vec::new()]);
        loop {
            for lane in group.drain(..) {
                let (state, steps) = (&mut states[lane], &mut steps[lane]);
                while steps.start < steps.end {
                    if let Some(entry) = self.approach(&mut walk, state, steps.start) {
                        if queues[entry].is_empty() {
                            order.push_back(entry);
                        }
                        queues[entry].push(lane);
                        break;
                    }
                    walk.advance(state, steps.start, |_| ());
                    watch(lane, steps.start, state);
                    steps.start += 1;
                }
            }
            let Some(entry) = order.pop_front() else { return };
            std::mem::swap(&mut group, &mut queues[entry]);
            let (position, options) = (walk.position(steps[group[0]].start), walk.options);
            let hold = || S::hold(walk.factor(position, Direction::Forward).entries, options);
            S::step_together(states, &group, self.held[entry].get_or_init(hold), &mut scratch);
            for &lane in &group {
                let (state, step) = (&mut states[lane], steps[lane].start);
                let position = walk.position(step);
                if let [.., Stage::Weights] = walk.stages(position) {
                    walk.cross(state, position, Stage::Weights, Direction::Forward);
                }
                walk.add_bias(state, position);
                watch(lane, step, state);
                steps[lane].start += 1;
            }
        }
    }

    /// If a step has a matrix that is held, takes a state up to it and returns which it is.
    fn approach(&self, walk: &mut Walk<S::Entry>, state: &mut S, step: usize) -> Option<usize> {
        self.symbols()?;
        let position = walk.position(step);
        let entry = walk.entry(position)?;
        match walk.stages(position) {
            [] | [Stage::Weights] => return None,
            [Stage::Weights, ..] => walk.cross(state, position, Stage::Weights, Direction::Forward),
            _ => (),
        }
        Some(entry)
    }
}
