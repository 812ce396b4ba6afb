/// Why a product was not computed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Something does not fit in the device's largest buffer.
    #[error("the {what} takes {bytes} bytes, and the largest buffer holds {limit}")]
    TooLarge {
        /// What does not fit.
        what: &'static str,
        /// Its size.
        bytes: u128,
        /// The size of the largest buffer.
        limit: u64,
    },
    /// A kernel failed to compile or launch, an allocation failed, or the device was lost.
    #[error("{0}")]
    Device(String),
}

/// The most characters of a device's message that are kept.
const MOST_CHARACTERS: usize = 600;
/// What cubecl puts after a cause: a kernel's source, or a backtrace, whose frames count from 0.
const APPENDICES: [&str; 5] =
    ["[Source]", "\nBacktrace", "\nstack backtrace", "\n   0: ", "No backtrace available"];

impl Error {
    /// A device's failure, on one line. Of a message from cubecl it keeps only the first cause.
    pub(crate) fn device(reason: impl ToString) -> Self {
        let whole = reason.to_string();
        let end = APPENDICES.iter().filter_map(|start| whole.find(start)).min();
        // Each of cubecl's layers puts a line of its own before the cause.
        let cause = whole[..end.unwrap_or(whole.len())].split("\n\nCaused by:");
        let cause = cause.map(|part| part.rsplit("\nCaused by:").next().unwrap_or(part));
        let mut line = cause.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        if let Some((at, _)) = line.char_indices().nth(MOST_CHARACTERS) {
            line.replace_range(at.., "…");
        }
        Self::Device(line.trim_start_matches("[Io(").to_owned())
    }
}

#[cfg(test)]
mod tests {
    use cubecl::CompilationError;
    use cubecl::backtrace::BackTrace;
    use cubecl::server::{IoError, ServerError};

    use super::*;

    /// The text of a failure that cubecl has queued twice.
    fn queued(error: ServerError) -> String {
        let (errors, backtrace) = (vec![error; 2], BackTrace::capture());
        Error::device(ServerError::ServerUnhealthy { errors, backtrace }).to_string()
    }

    fn uncompiled(reason: String) -> String {
        let error = CompilationError::Generic { reason, backtrace: BackTrace::capture() };
        queued(ServerError::Launch(error.into()))
    }

    #[test]
    fn only_the_cause_is_kept() {
        let source = "__global__ void fold() {}\n".repeat(1000);
        assert_eq!(
            uncompiled(format!("[Compilation Error] \n    nvrtc: error\n[Source]  \n{source}")),
            "[Compilation Error] nvrtc: error"
        );
        assert_eq!(
            uncompiled("`fold`: Validation Error\n\nCaused by:\n  In a shader\n".into()),
            "`fold`: Validation Error In a shader"
        );
        let too_big = IoError::BufferTooBig { size: 5, backtrace: BackTrace::capture() };
        assert_eq!(queued(too_big.into()), "can't allocate buffer of size: 5");
    }

    #[test]
    fn a_long_cause_is_cut_short() {
        assert_eq!(uncompiled("∞".repeat(1000)), "∞".repeat(MOST_CHARACTERS) + "…");
    }
}
