//! Eight threads may call the op on one device at once.

use std::sync::Barrier;
use std::thread;

use crate::prelude::*;

tests![
    get_their_own_results_and_gradients,
    read_one_table,
    feed_their_own_streams,
    multiply_their_own_tiles,
];

const THREADS: usize = 8;
const ROUNDS: usize = 3;

/// Calls `work` with a number of its own for each round of each thread.
fn side_by_side(work: impl Fn(usize) + Sync) {
    let (together, work) = (&Barrier::new(THREADS), &work);
    thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || {
                together.wait();
                (0..ROUNDS).for_each(|round| work(round * THREADS + thread));
            });
        }
    });
}

/// A case's values come from its sizes, so no two calls have the same answer.
fn get_their_own_results_and_gradients(driver: &Driver) {
    // Only the trial's own thread can report that autodiff is missing.
    driver.tape(Checkpointing::None);
    side_by_side(|call| driver.check(&Spec { length: 2 + call / 3, ..cover()[call % 3] }.draw()));
}

fn multiply_their_own_tiles(driver: &Driver) {
    side_by_side(|call| {
        let factors = Random::new(113 + call as u64).permutations(17, 33);
        let expected = reference::product(&factors, Side::Right);
        assert_exact(&product(driver.chain(&factors, Side::Right)), &expected, &call);
    });
}

fn read_one_table(driver: &Driver) {
    let table = Random::new(170).permutations(3, 4);
    let shared = driver.stack(&table);
    driver.sync();
    side_by_side(|call| {
        let indices = Random::new(call as u64).indices(4, 300 + call);
        let got = product(Chain::indexed(shared.clone(), driver.list(&indices)));
        assert_exact(&got, &reference::permutation_product(&table, &indices, Side::Right), &call);
    });
}

fn feed_their_own_streams(driver: &Driver) {
    let table = Random::new(171).permutations(3, 4);
    side_by_side(|call| {
        let indices = Random::new(call as u64).indices(4, 20_000 + call);
        let mut stream = driver.table_stream(driver.stack(&table)).unwrap();
        for piece in indices.chunks(7_000) {
            stream.push_indices(piece).unwrap();
            stream.partial().unwrap();
        }
        let got = ScaledMatrix::of(&stream.partial().unwrap()).value();
        assert_exact(&got, &reference::permutation_product(&table, &indices, Side::Right), &call);
    });
}
