//! Running the command in a folder of its own.

mod chain;
pub mod npy;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{self, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use burn_chain::Partial;
use serde_json::Value;

pub use chain::{Chain, Random, plain};

/// The flags for the files that [`Chain::save`] writes.
pub const INDEXED: &str = "--table t.npy --indices i.npy";

/// The flags for a job that reads its indices from a pipe and keeps a checkpoint.
pub const PIPED: &str = "--table t.npy --indices - --checkpoint c";

pub fn program() -> PathBuf {
    let built = || env!("CARGO_BIN_EXE_burn-chain").into();
    path::absolute(env::var_os("BURN_CHAIN_COMMAND").unwrap_or_else(built)).unwrap()
}

/// The command, or a program that starts it, told to keep no kernels in the user's home.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("BURN_CHAIN_KERNEL_CACHE", "0");
    command
}

/// The backends under test, by the command's names for them. `cpu` stands for every CPU backend.
pub fn backends() -> BTreeSet<String> {
    let names = env::var("BURN_CHAIN_BACKENDS").unwrap_or_else(|_| "flex,wgpu".into());
    let own = |name| if ["flex", "ndarray", "dispatch"].contains(&name) { "cpu" } else { name };
    names.split(',').map(|name| own(name.trim()).to_owned()).collect()
}

/// The arguments of `product`, on the CPU unless the flags name a backend.
pub fn product_arguments(flags: &str) -> Vec<&str> {
    let backend = if flags.contains("--backend") { "" } else { "--backend cpu" };
    ["product", backend, flags].into_iter().flat_map(str::split_whitespace).collect()
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("the output should be UTF-8");
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        let run = Self { code: output.status.code(), stdout, stderr };
        assert!(!run.stderr.contains("panicked"), "{run:#?}");
        run
    }
}

impl Run {
    pub fn new(arguments: &str, environment: &[(&str, &str)]) -> Self {
        let mut command = command(program());
        command.args(arguments.split_whitespace()).envs(environment.iter().copied());
        command.output().expect("the command should start").into()
    }

    #[track_caller]
    pub fn assert_says(&self, code: i32, message: &str) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert!(self.stderr.contains(message), "no `{message}` in {self:#?}");
    }

    #[track_caller]
    pub fn assert_refused(&self, code: i32, message: &str) {
        self.assert_says(code, message);
        assert_eq!(self.stdout, "");
    }

    /// The result that a successful run printed.
    #[track_caller]
    pub fn partial(&self) -> Partial {
        assert_eq!(self.code, Some(0), "{self:#?}");
        serde_json::from_str(&self.stdout).expect("the output should be a `Partial`")
    }
}

/// A temporary folder, in which commands run.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = env::temp_dir().join(format!("burn-chain-{}-{number}", std::process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.join(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn partial(&self, name: &str) -> Partial {
        serde_json::from_value(self.json(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Starts `product` with all three streams piped.
    pub fn start(&self, flags: &str) -> Child {
        let mut command = command(program());
        command.args(product_arguments(flags)).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().expect("the command should start")
    }

    pub fn product(&self, flags: &str) -> Run {
        self.piped(flags, [])
    }

    pub fn piped(&self, flags: &str, input: impl AsRef<[u8]>) -> Run {
        let mut child = self.start(flags);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        thread::scope(|scope| {
            // A command that refuses its input closes the pipe early.
            scope.spawn(move || stdin.write_all(input).is_ok());
            child.wait_with_output().unwrap().into()
        })
    }

    /// Runs `product` where no file can grow past 512 bytes, or 1,024 with some shells.
    #[cfg(unix)]
    pub fn cramped(&self, flags: &str) -> Run {
        self.limited("-f 1", flags)
    }

    /// Runs `product` under a limit, given as the arguments of `ulimit`.
    #[cfg(unix)]
    pub fn limited(&self, limit: &str, flags: &str) -> Run {
        let mut command = command("sh");
        command.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]).arg(program());
        command.args(product_arguments(flags)).current_dir(&self.0).output().unwrap().into()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
