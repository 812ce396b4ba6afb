//! Chains that a plain loop gets right, and that a careless bracketing or scaling does not.

use burn_chain::Partial;

use crate::support::*;

const BY_SIDE: [&str; 2] = ["--side right", "--side left"];

/// The exact entry is 24.4513, which an f64 loop misses by 0.011 on the left and 0.024 on the right.
#[track_caller]
fn assert_is_the_filter(product: &Partial) {
    let corner = plain(product)[0];
    assert_eq!(product.factors(), 1000);
    assert!((corner - 24.4513).abs() <= 20.0 * 0.011, "{corner}");
}

#[track_caller]
fn assert_is_the_shear(product: &Partial, each: usize) {
    assert_eq!(
        (product.factors(), plain(product)),
        (1 + 2 * each as u64, vec![1.0, 1.0, 0.0, 1.0])
    );
}

#[test]
fn a_narrow_filter_is_as_good_as_the_loop() {
    let (folder, chain) = Chain::narrow_filter().in_folder();
    chain.save_factors(&folder);
    for side in BY_SIDE {
        for source in [INDEXED, "--factors f.npy"] {
            assert_is_the_filter(&folder.product(&format!("{source} {side}")).partial());
        }
    }
}

#[test]
fn a_narrow_filter_resumes_from_its_true_state() {
    for side in BY_SIDE {
        let (folder, chain) = Chain::narrow_filter().in_folder();
        let flags = format!("{PIPED} {side}");
        for end in [100, 500, 501] {
            folder.piped(&flags, chain.part(0..end).text()).partial();
        }
        let run = folder.piped(&flags, chain.text());
        run.assert_says(0, "resumed    after 501\n");
        assert_is_the_filter(&run.partial());
    }
}

#[test]
fn a_faint_entry_comes_back_on_every_backend() {
    let (folder, chain) = Chain::fading_corner(120).in_folder();
    chain.save_factors(&folder);
    for backend in backends() {
        for source in [INDEXED, "--factors f.npy"] {
            let run = folder.product(&format!("{source} --backend {backend}"));
            assert_is_the_shear(&run.partial(), 120);
        }
    }
}

#[test]
fn a_faint_entry_comes_back_from_a_checkpoint() {
    for each in [120, 100_000] {
        let (folder, chain) = Chain::fading_corner(each).in_folder();
        assert_is_the_shear(&folder.product(INDEXED).partial(), each);

        let half = folder.piped(PIPED, chain.part(0..1 + each).text()).partial();
        assert_eq!(half.entries()[1], (0.5, 1 - each as i64));
        let run = folder.piped(PIPED, chain.text());
        run.assert_says(0, "resumed");
        assert_is_the_shear(&run.partial(), each);
    }
}

#[test]
#[cfg(unix)]
fn both_survive_a_kill() {
    use crate::interruptions::{send, wait_past};

    let killed_half_way = |chain: Chain| {
        let (folder, chain) = chain.in_folder();
        let (flags, half) = (format!("{PIPED} --side left"), chain.indices.len() / 2);
        let mut child = folder.start(&format!("{flags} --checkpoint-every 0"));
        send(&mut child, &chain.part(0..half).text());
        wait_past(&folder, &mut child, half - 1);
        child.kill().unwrap();
        child.wait().unwrap();
        let run = folder.piped(&flags, chain.text());
        run.assert_says(0, "resumed");
        run.partial()
    };
    assert_is_the_filter(&killed_half_way(Chain::narrow_filter()));

    // On the left it is the shear's transpose whose corner fades.
    let mut chain = Chain::fading_corner(2000);
    chain.table[0].swap(1, 2);
    assert_eq!(plain(&killed_half_way(chain)), [1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn npy_holds_an_entry_far_below_its_row() {
    let folder = Folder::new();
    for (descr, large, small) in [("<f4", 1e30, 1e-35), ("<f8", 1e300, 1e-300)] {
        let factor = [large, small, 0.0, 1.0];
        folder.write("f.npy", npy::array(descr, &[1, 2, 2], &factor));
        folder.product("--factors f.npy --out r.npy").assert_says(0, "factors    1\n");
        assert!(folder.read("r.npy").ends_with(&npy::entries(descr, &factor)), "{descr}");
    }
}
