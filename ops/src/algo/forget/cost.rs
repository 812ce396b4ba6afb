//! What a step of the lanes costs, in the units of any other [route](crate::algo::common::Route).

use crate::algo::common::{Context, READ_COST, STACK_COST};
use crate::kernels::grouped::{GroupedShape, StackShape};
use crate::spec::count;

/// The multiply-adds that take as long as reading one entry of a lane and writing it back.
const ENTRY_COST: u128 = 64;
/// How many times as much a lane's terms cost in a spread step, whose units keep few sums each.
const SPREAD_COST: u128 = 3;
/// The steps through a stack that wait for memory as long as one launch takes.
const WAITS: u128 = 8;
/// The instructions that a small lane spends on each of its weights, and the joins that the host makes in the time of a launch.
const WEIGHT_COST: u128 = 40;
const JOINS: u128 = 320;
/// The multiply-adds that a multiprocessor does while one unit does an instruction.
const INSTRUCTION_COST: u128 = 256;

/// What a step of all the lanes costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepCost {
    pub launch: u128,
    /// The launch, one cube's reading of its matrix, and the empty half of each symbol's last tile.
    pub fixed: u128,
    pub lane: u128,
    /// The host's work on one join. It counts only beside the steps of small lanes.
    pub join: u128,
    /// Whether the lanes do not wait for each other, so that only the larger part counts.
    overlaps: bool,
    /// The lanes of the tiles that the device holds at once, and the places that the symbols' last tiles leave empty.
    wave: Option<[usize; 2]>,
}

impl StepCost {
    pub fn new(context: Context, shape: GroupedShape, symbols: usize) -> Self {
        let (Context { limits, tuning, .. }, size) = (context, context.problem.size);
        let launch = tuning.forget.launch(limits);
        let reading = count(&[READ_COST, size, size, limits.processors()]);
        let lane = size as u128 * (size as u128 + ENTRY_COST);
        let (start, lane) = if shape.is_spread() {
            (2 * launch, SPREAD_COST * lane)
        } else {
            (launch + reading, lane)
        };
        let fixed = start + lane * (symbols * shape.height() / 2) as u128;
        // Each symbol leaves half a tile on average, and this is seldom passed.
        let empty = symbols * shape.height() * 3 / 5;
        let held =
            shape.resident(context.problem.scalar.bytes()) * limits.processors() * shape.height();
        let wave = (!shape.is_spread() && 2 * empty < held).then_some([held, empty]);
        Self { launch, fixed, lane, join: 0, overlaps: false, wave }
    }

    /// That of a small Markov chain. Its fixed part is the time that one unit takes, with what is left of its wait for the weights.
    pub fn of_small(Context { problem, limits, tuning }: Context) -> Self {
        let (launch, size) =
            (tuning.forget.launch(limits), problem.size.next_multiple_of(4) as u128);
        // Four multiply-adds share a read of the transition.
        let instructions = size * (size + size / 4 + WEIGHT_COST);
        let own = instructions * INSTRUCTION_COST * limits.processors() as u128;
        let fixed = launch / (4 * WAITS) + own;
        Self {
            launch,
            fixed,
            lane: 2 * instructions,
            join: launch / JOINS,
            overlaps: true,
            wave: None,
        }
    }

    /// That of a stack. Its fixed part is the time in which one cube reads its share of a factor.
    pub fn of_stack(Context { problem, limits, tuning }: Context, shape: StackShape) -> Self {
        let (launch, reading) =
            (tuning.forget.launch(limits), count(&[READ_COST, problem.size, problem.size]));
        let start = if shape.is_spread() { launch } else { launch / WAITS };
        let fixed = start + reading * limits.processors() as u128 / shape.strips() as u128;
        Self {
            launch,
            fixed,
            lane: STACK_COST as u128 * reading,
            join: 0,
            overlaps: true,
            wave: None,
        }
    }

    /// The count nearest to so many `lanes` whose tiles are whole waves, if they are more than one. A last wave that is
    /// nearly empty takes over half as long as a full one.
    pub fn whole_waves(&self, lanes: usize) -> usize {
        match self.wave {
            Some([held, empty]) if lanes + empty > held => {
                (lanes + empty + held / 2) / held * held - empty
            }
            _ => lanes,
        }
    }

    /// So many steps of so many lanes.
    pub fn of(&self, steps: usize, lanes: usize) -> u128 {
        let own = lanes as u128 * self.lane;
        steps as u128 * if self.overlaps { self.fixed.max(own) } else { self.fixed + own }
    }
}
