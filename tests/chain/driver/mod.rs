//! Chains as plain data, and the one generic function that runs them on a backend.
//!
//! A [`Spec`] draws a [`Case`]. A [`Driver`] runs it, and compares the values and gradients with a
//! [`Reference`]. Tests written this way are compiled once, whatever the number of backends.

#[macro_use]
mod device;
#[macro_use]
pub mod listing;

mod array;
mod bounded;
mod calls;
mod case;
mod complex;
mod dot;
mod expected;
mod list;
mod padding;
mod spec;
mod view;
mod walk;

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::{BalancedCheckpointing, NoCheckpointing};

pub use array::Array;
pub use bounded::Bounded;
pub use case::*;
pub use expected::Reference;
pub use list::{List, ListAnswer};
pub use padding::spoil_padding;
pub use spec::*;
pub use view::{Row, VIEWS, View};

pub use crate::support::*;

/// A result, and the gradient of each float argument that got one.
pub struct Answer {
    pub values: Array,
    pub gradients: Floats<Option<Array>>,
    /// A best path's `first` and `path`, or the exponents of a scaled complex result.
    pub integers: Vec<Array>,
    /// The rest of a complex answer. Its values are empty if the result is real.
    pub imaginary: Option<Box<Answer>>,
}

type Run = Box<dyn Fn(&Case) -> Result<Answer, ChainError> + Send + Sync>;
type Multiply = Box<dyn Fn(&List) -> Result<ListAnswer, ChainError> + Send + Sync>;

/// A backend and its device, with their types erased.
pub struct Driver {
    pub host: Host,
    has: Box<dyn Fn(DType) -> bool + Send + Sync>,
    run: Run,
    train: Run,
    multiply: Multiply,
    train_list: Multiply,
}

impl Answer {
    /// The bits of everything in it.
    pub fn bits(&self) -> Vec<u64> {
        let arrays = self.gradients.iter().flatten().chain([&self.values]).chain(&self.integers);
        let own = arrays.flat_map(|array| &array.values).map(|value| value.to_bits());
        own.chain(self.imaginary.iter().flat_map(|part| part.bits())).collect()
    }
}

impl Driver {
    /// Takes gradients on `Autodiff<B>`.
    pub fn new<B: ChainBackend>(rig: &Rig<B>) -> Self {
        let on = rig.device.clone();
        let train = move |case: &Case| match case.checkpointing {
            Checkpointing::None => device::train::<Autodiff<B, NoCheckpointing>>(&on, case),
            Checkpointing::Balanced => {
                device::train::<Autodiff<B, BalancedCheckpointing>>(&on, case)
            }
        };
        let on = rig.device.clone();
        let train_list = move |list: &List| match list.checkpointing {
            Checkpointing::None => dot::train::<Autodiff<B, NoCheckpointing>>(&on, list),
            Checkpointing::Balanced => dot::train::<Autodiff<B, BalancedCheckpointing>>(&on, list),
        };
        Self::with(rig, Box::new(train), Box::new(train_list))
    }

    /// Takes gradients on `Dispatch`'s own autodiff devices.
    #[cfg(all(feature = "dispatch", feature = "flex"))]
    pub fn of_dispatch(rig: &Rig<burn::Dispatch>) -> Self {
        use burn::{CheckpointingStrategy, Dispatch, DispatchDevice};
        fn on(checkpointing: Checkpointing) -> DispatchDevice {
            let strategy = match checkpointing {
                Checkpointing::None => CheckpointingStrategy::None,
                Checkpointing::Balanced => CheckpointingStrategy::Balanced,
            };
            DispatchDevice::autodiff_checkpointed(
                DispatchDevice::Flex(Default::default()),
                strategy,
            )
        }
        let train = |case: &Case| device::train::<Dispatch>(&on(case.checkpointing), case);
        let train_list = |list: &List| dot::train::<Dispatch>(&on(list.checkpointing), list);
        Self::with(rig, Box::new(train), Box::new(train_list))
    }

    fn with<B: ChainBackend>(rig: &Rig<B>, train: Run, train_list: Multiply) -> Self {
        let (host, on, rig) = (rig.host, rig.device.clone(), rig.clone());
        let run = Box::new(move |case: &Case| device::run::<B>(&on, case));
        let on = rig.device.clone();
        let multiply = Box::new(move |list: &List| dot::run::<B>(&on, list));
        Self { host, has: Box::new(move |dtype| rig.has(dtype)), run, train, multiply, train_list }
    }

    pub fn needs_type(&self, dtype: DType) -> Outcome {
        needs((self.has)(dtype), &format!("the device lacks {}", dtype.name()))
    }

    /// The result, with no gradients taken.
    pub fn try_run(&self, case: &Case) -> Result<Array, ChainError> {
        Ok((self.run)(case)?.values)
    }

    pub fn try_train(&self, case: &Case) -> Result<Answer, ChainError> {
        (self.train)(case)
    }

    #[track_caller]
    pub fn run(&self, case: &Case) -> Array {
        self.answer(case).values
    }

    /// [`run`](Self::run), with the result's other parts.
    #[track_caller]
    pub fn answer(&self, case: &Case) -> Answer {
        (self.run)(case).unwrap_or_else(|error| panic!("{case:?}: {error}"))
    }

    #[track_caller]
    pub fn train(&self, case: &Case) -> Answer {
        self.try_train(case).unwrap_or_else(|error| panic!("{case:?}: {error}"))
    }

    #[track_caller]
    pub fn check_values(&self, case: &Case) {
        Reference::new(case).values().assert_holds(&self.run(case), "the result", case);
    }

    /// Checks the result, with autodiff and without, and every gradient.
    #[track_caller]
    pub fn check(&self, case: &Case) {
        let reference = Reference::new(case);
        let values = reference.values();
        values.assert_holds(&self.run(case), "the result", case);
        assert_answer(&self.train(case), &values, &reference.gradients(), case);
    }

    /// Asserts an error that holds each phrase, with autodiff and without.
    #[track_caller]
    pub fn check_refusal(&self, case: &Case, fits: fn(&ChainError) -> bool, phrases: &[&str]) {
        assert_error(self.try_run(case).err(), fits, phrases);
        assert_error(self.try_train(case).err(), fits, phrases);
    }

    /// [`check`](Self::check) against finite differences, under both strategies.
    #[track_caller]
    pub fn check_differences(&self, case: &Case) {
        let reference = Reference::new(case);
        let (values, gradients) = (reference.values(), reference.differences());
        values.assert_holds(&self.run(case), "the result", case);
        for checkpointing in [Checkpointing::None, Checkpointing::Balanced] {
            let case = case.clone().under(checkpointing);
            assert_answer(&self.train(&case), &values, &gradients, &case);
        }
    }
}

#[track_caller]
pub fn assert_answer(
    got: &Answer,
    values: &Bounded,
    gradients: &Floats<Option<Bounded>>,
    case: &Case,
) {
    values.assert_holds(&got.values, "the result under autodiff", case);
    for (argument, (got, expected)) in got.gradients.iter().zip(gradients).enumerate() {
        let what = format!("the gradient of the {}", NAMES[argument]);
        match (got, expected) {
            (Some(got), Some(expected)) => expected.assert_holds(got, &what, case),
            (None, None) => {}
            (Some(_), None) => panic!("{case:?}: {what} is there, expected none"),
            (None, Some(_)) => {
                assert!(
                    argument == FACTORS && case.drops_transition(),
                    "{case:?}: {what} is missing"
                )
            }
        }
    }
}
