//! An argument that a launch may leave out, which gives a kernel of its own.
//!
//! cubecl's `ComptimeOption` hashes an absent argument as nothing at all, so a kernel given only its
//! first option has the hash of one given only its second. cubecl's cache on disk knows a kernel by
//! that hash alone, and would run one for the other. This type hashes as an [`Option`] does.

use cubecl::prelude::*;

/// An argument that is known, when the kernel is compiled, to be there or not.
#[derive(CubeType)]
#[allow(dead_code, reason = "a kernel is only ever run in its expanded form")]
pub enum Optional<T: CubeType> {
    None,
    Some(T),
}

/// What a launch passes for an [`Optional`].
pub type OptionalArg<T, R> = Option<<T as LaunchArg>::RuntimeArg<R>>;

impl<T: CubeType> Optional<T> {
    /// Whether it is there. A kernel asks within `comptime!`.
    pub fn is_some(&self) -> bool {
        matches!(self, Self::Some(_))
    }

    /// The argument, in a kernel that is only compiled with it.
    pub fn given(&self) -> &T {
        let Self::Some(given) = self else { panic!("the kernel needs this argument") };
        given
    }
}

/// The methods of [`Optional`], as `#[cube]` calls them while it expands a kernel.
impl<T: CubeType> OptionalExpand<T> {
    pub fn is_some(&self) -> bool {
        matches!(self, Self::Some(_))
    }

    pub fn __expand_given_method(&self, _: &mut Scope) -> T::ExpandType {
        let Self::Some(given) = self else { panic!("the kernel needs this argument") };
        given.clone()
    }
}

impl<T: LaunchArg> LaunchArg for Optional<T> {
    type RuntimeArg<R: Runtime> = OptionalArg<T, R>;
    type CompilationArg = Option<T::CompilationArg>;

    fn register<R: Runtime>(
        given: OptionalArg<T, R>,
        launcher: &mut KernelLauncher<R>,
    ) -> Self::CompilationArg {
        given.map(|given| T::register(given, launcher))
    }

    fn expand(given: &Self::CompilationArg, builder: &mut KernelBuilder) -> OptionalExpand<T> {
        let input = |given| OptionalExpand::Some(T::expand(given, builder));
        given.as_ref().map_or(OptionalExpand::None, input)
    }

    fn expand_output(
        given: &Self::CompilationArg,
        builder: &mut KernelBuilder,
    ) -> OptionalExpand<T> {
        let output = |given| OptionalExpand::Some(T::expand_output(given, builder));
        given.as_ref().map_or(OptionalExpand::None, output)
    }
}
