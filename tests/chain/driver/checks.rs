//! What is asked of a case, in any algebra.

use crate::prelude::*;

impl Driver {
    #[track_caller]
    pub fn check_values(&self, case: &Case) {
        Expected::new(case).assert_result(&self.answer(case));
    }

    /// Checks the result, with autodiff and without, and every gradient.
    #[track_caller]
    pub fn check(&self, case: &Case) {
        let expected = Expected::new(case);
        expected.assert_result(&self.answer(case));
        self.check_training(case, &expected, &expected.gradients());
    }

    /// Checks the result, and the gradients against finite differences under both strategies.
    #[track_caller]
    pub fn check_differences(&self, case: &Case) {
        let expected = Expected::new(case);
        expected.assert_result(&self.answer(case));
        let gradients = expected.differences();
        for checkpointing in STRATEGIES {
            self.check_training(&case.clone().under(checkpointing), &expected, &gradients);
        }
    }

    #[track_caller]
    fn check_training(&self, case: &Case, expected: &Expected, gradients: &[Option<Bounded>]) {
        let got = self.train(case);
        expected.assert_result(&got);
        for (argument, (got, expected)) in got.gradients.iter().zip(gradients).enumerate() {
            let what = format!("the gradient of argument {argument}");
            match (got, expected) {
                (Some(got), Some(expected)) => expected.assert_holds(got, &what, case),
                (None, Some(_)) if argument == FACTORS && case.drops_transition() => {}
                _ => assert_eq!(got.is_some(), expected.is_some(), "{case:?}: is there {what}?"),
            }
        }
    }

    /// The answer to a hard case, unless `Dispatch`'s own autodiff refuses it, as it alone may.
    #[track_caller]
    pub fn unless_refused(&self, case: &Case, answer: Result<Answer>) -> Option<Answer> {
        match answer {
            Ok(answer) => Some(answer),
            Err(ChainError::Unrepairable { .. }) if self.host.backend == "dispatch_autodiff" => {
                None
            }
            Err(error) => panic!("{case:?}: {error}"),
        }
    }

    /// Holds a case to its [`Yardstick`], with autodiff too if it takes gradients. Returns the last
    /// answer, unless that was refused, and all that is wrong.
    #[track_caller]
    pub fn compare_with_loop(&self, case: &Case) -> (Option<Answer>, Vec<String>) {
        let (mut answer, mut faults) = (self.unless_refused(case, self.try_run(case)), Vec::new());
        if let Some(got) = &answer {
            faults = Yardstick::of(case).result_faults(case, got);
        }
        if case.takes_gradients() {
            answer = self.unless_refused(case, self.try_train(case));
            if let Some(got) = &answer {
                let yardstick = Yardstick::of(case);
                faults.extend(yardstick.result_faults(case, got));
                faults.extend(yardstick.gradient_faults(case, got));
            }
        }
        faults.dedup();
        (answer, faults)
    }

    /// Asserts an error that holds each phrase, with autodiff and without.
    #[track_caller]
    pub fn check_refusal(&self, case: &Case, fits: Fits, phrases: &[&str]) {
        assert_refused(self.try_run(case), fits, phrases);
        assert_refused(self.try_train(case), fits, phrases);
    }

    /// Puts an index and then a length out of range, in five chains of five indices.
    pub fn check_out_of_range(&self, mut case: Case) {
        case.indices.as_mut().unwrap().values[7] = 4.0;
        self.check_refusal(&case, is!(IndexOutOfRange), &["holds 4 ", "[1, 2]"]);
        case.lengths.as_mut().unwrap().values[3] = 6.0;
        self.check_refusal(&case, is!(LengthOutOfRange), &["holds 6 ", "[3]"]);
    }

    /// Asserts that the `spoilt` chains of `case` hold NaN, and that the others have the values,
    /// paths and gradients of `clean`. Every argument must have the whole batch.
    #[track_caller]
    pub fn check_spoilt(&self, clean: &Case, case: &Case, spoilt: &[usize]) {
        let (expected, trained) = (Expected::new(clean), self.train(case));
        for got in [&self.answer(case), &trained] {
            expected.values.assert_spoilt(&got.values, spoilt, "the result", case);
            if let Some(expected) = &expected.imaginary {
                let got = got.imaginary.as_ref().expect("an imaginary part");
                expected.assert_spoilt(got, spoilt, "the imaginary part", case);
            }
            for (chain, (got, path)) in got.paths(case).iter().zip(&expected.paths).enumerate() {
                assert!(spoilt.contains(&chain) || got == path, "{case:?}: path {chain}");
            }
        }
        for (argument, expected) in expected.gradients().iter().enumerate() {
            if let Some(expected) = expected {
                let got = trained.gradients[argument].as_ref().expect("a gradient");
                expected.assert_holds_but_for(got, spoilt, &format!("gradient {argument}"), case);
            }
        }
    }

    /// Asserts that a run under each strategy gives the same bits, and that they are numbers.
    #[track_caller]
    pub fn check_repeatable(&self, case: &Case) {
        let [first, again] = STRATEGIES.map(|checkpointing| {
            let got = self.train(&Case { checkpointing, ..case.clone() });
            assert_eq!(got.gradients[FACTORS].is_some(), case.ask.has_gradients(), "{case:?}");
            got.into_numbers()
        });
        let is_number = |&value: &f64| value.is_finite() || (case.has_scores() && value == NEVER);
        assert!(first.iter().all(is_number), "{case:?}");
        assert_same_bits(&again, &first, case);
    }

    #[track_caller]
    pub fn assert_still_works(&self) {
        let expected = Matrix::new([[2.0, 2.0], [1.0, 2.0]]);
        assert_exact(&product(self.chain(&abc(), Side::Right)), &expected, &"after a refusal");
    }
}
