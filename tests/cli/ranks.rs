//! Jobs under Open MPI's `mpirun`, on one machine.

use std::env;
use std::path::Path;

use burn::backend::Flex;
use burn::tensor::Tensor;
use burn_chain::Side::{Left, Right};
use burn_chain::{ChainError, ChainStream, Partial};
use mpi::traits::Communicator;
use serde_json::json;

use crate::support::*;

/// Ranks talk through shared memory and loopback only, may outnumber the cores, and may be root.
const SETTINGS: [(&str, &str); 7] = [
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", if cfg!(target_os = "macos") { "lo0" } else { "lo" }),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

/// Starts each group's number of ranks with its arguments. A job that hangs fails in the end.
fn mpirun(folder: &Folder, program: &Path, groups: &[(usize, Vec<&str>)]) -> Run {
    let mut command = command("mpirun");
    // Each job has its own session folder: those that share one race to make and remove it.
    command.envs(SETTINGS).env("OMPI_MCA_orte_tmpdir_base", &folder.0).current_dir(&folder.0);
    command.args(["--oversubscribe", "--bind-to", "none", "--timeout", "300"]);
    for (at, (ranks, arguments)) in groups.iter().enumerate() {
        command.args((at > 0).then_some(":"));
        command.args(["-n", &ranks.to_string()]).arg(program).args(arguments);
    }
    command.output().expect("mpirun should start").into()
}

fn on_ranks(folder: &Folder, ranks: usize, flags: &str) -> Run {
    mpirun(folder, &program(), &[(ranks, product_arguments(&format!("--mpi {flags}")))])
}

#[test]
fn any_number_of_ranks_agrees_with_one_process() {
    let folder = Folder::new();
    for length in [101, 2] {
        let chain = Chain::exact(50, 6, length);
        chain.save(&folder);
        let alone = folder.product(INDEXED).partial();
        chain.assert_is(&alone, Right);
        for ranks in [1, 2, 3, 5] {
            assert_eq!(on_ranks(&folder, ranks, INDEXED).partial(), alone, "{ranks} ranks");
        }
    }
}

#[test]
fn ranks_share_a_complex_chain() {
    let folder = Folder::new();
    let factors = crate::complex::save(&folder, "<c16", 100);
    let run = on_ranks(&folder, 3, &format!("{INDEXED} --side left"));
    crate::complex::assert_is_the_product(&run, &factors, Left);
}

#[test]
fn the_first_rank_carries_the_start() {
    let folder = Folder::new();
    // In the shorter chain the first rank has no factors.
    for (length, flag, side) in [(2, "right", Right), (101, "left", Left)] {
        let chain = Chain::exact(56, 6, length);
        chain.save(&folder);
        chain.save_start(&folder);
        let flags = format!("{INDEXED} --start v.npy --side {flag} --checkpoint {flag}");
        let [first, again] = [(); 2].map(|()| on_ranks(&folder, 3, &flags));
        again.assert_says(0, "resumed    rank 0");
        for run in [first, again] {
            assert_eq!(plain(&run.partial()), chain.carried(side));
            assert_eq!(run.stderr.matches("log|").count(), 1, "{run:#?}");
        }
    }
}

#[test]
fn ranks_without_the_flag_are_told_of_it() {
    let (folder, _) = Chain::exact(55, 2, 0).in_folder();
    let run = mpirun(&folder, &program(), &[(2, product_arguments(INDEXED))]);
    run.assert_says(0, "without --mpi, each rank multiplies the whole chain");
    run.assert_says(0, "i.npy holds no factors");
}

#[test]
fn a_launcher_with_only_pmix_is_noticed_by_the_later_ranks() {
    let (folder, _) = Chain::exact(55, 2, 0).in_folder();
    for (rank, is_told) in [("0", false), ("1", true)] {
        let mut command = command(program());
        command.args(product_arguments(INDEXED)).env("PMIX_RANK", rank).current_dir(&folder.0);
        let run = Run::from(command.output().unwrap());
        assert_eq!(
            (run.code, run.stderr.contains("without --mpi")),
            (Some(0), is_told),
            "{run:#?}"
        );
    }
}

#[test]
fn ranks_share_text_and_factors_and_an_empty_chain() {
    let (folder, chain) = Chain::dense(51, 4, 23).in_folder();
    folder.write("i.txt", format!("state\n{}", chain.text()));
    chain.assert_is(&on_ranks(&folder, 3, "--table t.npy --indices i.txt").partial(), Right);

    let entries = npy::entries("<f8", &npy::fortran(&chain.factors(), 4));
    folder.write("f.npy", [npy::header(1, "<f8", true, &[23, 4, 4]), entries].concat());
    chain.assert_is(&on_ranks(&folder, 3, "--factors f.npy --side left").partial(), Left);

    chain.part(0..0).save(&folder);
    chain.part(0..0).assert_is(&on_ranks(&folder, 2, INDEXED).partial(), Right);
}

#[test]
fn ranks_share_an_array_of_an_archive() {
    let run = on_ranks(&crate::archives::folder(), 2, "--factors z.npz");
    assert_eq!(plain(&run.partial()), [3.0, 1.0, 2.0, 1.0]);
}

#[test]
fn two_ranks_are_right_on_every_backend() {
    let (folder, chain) = Chain::exact(52, 4, 300).in_folder();
    for backend in backends() {
        let run = on_ranks(&folder, 2, &format!("{INDEXED} --backend {backend} --out r.json"));
        run.assert_says(0, &format!("rank 1: {backend}"));
        chain.assert_is(&folder.partial("r.json"), Right);
    }
}

#[test]
fn a_rank_that_fails_ends_the_job_with_its_message() {
    let (folder, mut chain) = (Folder::new(), Chain::exact(53, 4, 30));
    chain.indices[25] = 9;
    chain.save(&folder);
    on_ranks(&folder, 3, INDEXED).assert_refused(1, "rank 2: i.npy: it holds 9 at position 25");
    for flags in ["--table t.npy --indices -", "--table - --indices i.npy"] {
        on_ranks(&folder, 2, flags).assert_refused(1, "must be a file");
    }

    let (first, second) = (format!("--mpi {INDEXED}"), format!("--mpi {INDEXED} --dtype f64"));
    chain.part(0..20).save(&folder);
    mpirun(&folder, &program(), &[(1, product_arguments(&first)), (1, product_arguments(&second))])
        .assert_refused(1, "rank 1: rank 0 runs with --dtype f32, not --dtype f64");
}

#[test]
fn a_result_that_cannot_go_where_it_was_asked_for_needs_no_abort() {
    let folder = Folder::new();
    folder.write("f.npy", npy::array("<f4", &[200, 1, 1], &[2.0; 200]));
    let run = on_ranks(&folder, 2, "--factors f.npy --out r.npy");
    run.assert_refused(1, "error: r.npy was not written");
    assert!(!run.stderr.contains("MPI_ABORT"), "{run:#?}");
    assert_eq!(folder.json("r.json")["exponents"], json!([201]));
}

#[test]
fn ranks_keep_a_faint_entry() {
    let (folder, _) = Chain::fading_corner(3000).in_folder();
    assert_eq!(plain(&on_ranks(&folder, 3, INDEXED).partial()), [1.0, 1.0, 0.0, 1.0]);
}

#[test]
fn stretches_that_cancel_are_refused_with_advice() {
    let (folder, _) = Chain::narrow_filter().in_folder();
    let run = on_ranks(&folder, 2, &format!("{INDEXED} --side left"));
    run.assert_refused(1, "expected at most 40; run this chain on one rank");
    assert_eq!(run.stderr.matches("to cancellation").count(), 1, "{run:#?}");
    assert!(!run.stderr.contains("MPI_ABORT"), "{run:#?}");
}

#[test]
fn each_rank_resumes_from_its_own_checkpoint() {
    let (folder, chain) = (Folder::new(), Chain::exact(54, 6, 30));
    let flags = format!("{INDEXED} --checkpoint c");
    chain.part(10..14).save(&folder);
    folder.product(&format!("{INDEXED} --checkpoint early")).partial();
    chain.save(&folder);
    chain.assert_is(&on_ranks(&folder, 3, &flags).partial(), Right);

    // Rank 0 has finished, rank 1 has done four factors, and rank 2 has saved nothing.
    let mut early = folder.json("early");
    early["job"] = folder.json("c.rank1")["job"].take();
    folder.write("c.rank1", early.to_string());
    std::fs::remove_file(folder.0.join("c.rank2")).unwrap();
    let run = on_ranks(&folder, 3, &flags);
    run.assert_says(0, "rank 0: after 10\n");
    run.assert_says(0, "rank 1: after 4\n");
    chain.assert_is(&run.partial(), Right);

    on_ranks(&folder, 2, &flags).assert_refused(1, " of 3, not rank ");
    folder.product(&flags).assert_refused(1, "made with rank 0 of 3, not one process");
}

/// Runs again under `mpirun`, where it is one of three ranks.
#[test]
fn the_library_gives_every_rank_the_product_or_the_error() {
    if env::var_os("BURN_CHAIN_AS_RANK").is_none() {
        let this = env::current_exe().unwrap();
        let name = "ranks::the_library_gives_every_rank_the_product_or_the_error";
        let arguments = vec!["BURN_CHAIN_AS_RANK=1", this.to_str().unwrap(), "--exact", name];
        let run = mpirun(&Folder::new(), Path::new("env"), &[(3, arguments)]);
        assert_eq!((run.code, run.stdout.matches("1 passed").count()), (Some(0), 3), "{run:#?}");
        return;
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let (world, rank) = (universe.world(), universe.world().rank() as usize);
    let stretch = |side, factor: &[f32]| -> Partial {
        let (size, device) = (factor.len().isqrt(), Default::default());
        let factor = Tensor::<Flex, 1>::from_floats(factor, &device).reshape([1, size, size]);
        let mut stream = ChainStream::new(size, &device).unwrap().side(side);
        stream.push(factor).unwrap();
        stream.partial().unwrap()
    };
    let (upper, lower) = ([1.0, 1.0, 0.0, 1.0], [1.0, 0.0, 1.0, 1.0]);
    let mine = [upper, lower, lower][rank];

    let smaller = stretch(Right, if rank == 2 { &[1.0] } else { &mine }).all_reduce(&world);
    let turned = stretch(if rank == 1 { Left } else { Right }, &mine).all_reduce(&world);
    let cancelled = stretch(Right, &[1.0, 1.0, -1.0, -1.0]).all_reduce(&world);
    let [right, left] = [Right, Left].map(|side| stretch(side, &mine).all_reduce(&world));
    assert!(matches!(smaller, Err(ChainError::SizeMismatch { .. })), "{smaller:?}");
    assert!(matches!(turned, Err(ChainError::SideMismatch { .. })), "{turned:?}");
    assert!(matches!(cancelled, Err(ChainError::Cancellation { .. })), "{cancelled:?}");
    let (right, left) = (right.unwrap(), left.unwrap());
    assert_eq!((right.factors(), plain(&right)), (3, vec![3.0, 1.0, 2.0, 1.0]));
    assert_eq!((left.factors(), plain(&left)), (3, vec![1.0, 1.0, 2.0, 3.0]));
}
