//! Translates a kernel for Metal and for Direct3D, and then compiles it, regrouped, for the device at hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::{fmt, mem};

use cubecl::ir::ElemType;
use cubecl::prelude::*;
use cubecl::wgpu::{AutoCompiler, AutoRepresentation, WgslCompiler};
use cubecl::{CompilationError, Compiler, CubeTask, WgpuCompilationOptions};
use cubecl_cpp::MslCompiler;
use naga::back::{hlsl, msl};
use naga::valid::{ValidationFlags, Validator};

use super::regroup::regroup;

/// The names of the kernels that have been translated, each as `family::kernel` in lower case.
pub static TRANSLATED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The kernels that have been compiled, by the key that cubecl's cache on disk would give them.
static KEYS: Mutex<BTreeMap<u128, KernelId>> = Mutex::new(BTreeMap::new());

/// What to make of a kernel. A compiler consumes the kernel's variables, so each pass expands it anew.
#[derive(Debug, Clone)]
pub enum Pass {
    /// WGSL, and from that the MSL and the HLSL that wgpu would make.
    Naga,
    /// The MSL that cubecl writes itself, under burn's `metal` feature.
    Metal,
    /// What the device runs.
    Device(Box<AutoCompiler>),
}

/// What the device runs, if the pass made that.
pub struct Runnable(Option<AutoRepresentation>);

impl fmt::Display for Runnable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|shader| shader.fmt(formatter))
    }
}

impl Compiler for Pass {
    type Representation = Runnable;
    type CompilationOptions = WgpuCompilationOptions;

    fn compile(
        &mut self,
        mut kernel: KernelDefinition,
        options: &WgpuCompilationOptions,
        mode: ExecutionMode,
        address: StorageType,
    ) -> Result<Runnable, CompilationError> {
        match self {
            Self::Naga => {
                let wgsl = WgslCompiler::default().compile(kernel, options, mode, address)?;
                translate(&wgsl.to_string());
            }
            Self::Metal => {
                let msl =
                    MslCompiler::default().compile(kernel, &Default::default(), mode, address);
                let msl = msl?.to_string();
                assert!(msl.contains("[[kernel]]") && !msl.contains("double"), "{msl}");
            }
            Self::Device(compiler) => {
                regroup(&mut kernel.body);
                let shader = Compiler::compile(&mut **compiler, kernel, options, mode, address)?;
                return Ok(Runnable(Some(shader)));
            }
        }
        Ok(Runnable(None))
    }

    fn elem_size(&self, elem: ElemType) -> usize {
        elem.size()
    }

    fn extension(&self) -> &'static str {
        "wgsl"
    }
}

/// Panics unless the shader is valid with what Metal has, and with what Direct3D has, and can be
/// written in both their languages.
fn translate(wgsl: &str) {
    let module = naga::front::wgsl::parse_str(wgsl).unwrap();
    let checked = |has| Validator::new(ValidationFlags::all(), has).validate(&module).unwrap();

    let options = msl::Options { lang_version: (2, 4), ..Default::default() };
    let info = checked(msl::supported_capabilities());
    let (_, metal) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(matches!(metal.entry_point_names[..], [Ok(_)]), "{:?}", metal.entry_point_names);

    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
    let (info, pipeline) = (checked(hlsl::supported_capabilities()), Default::default());
    let direct = hlsl::Writer::new(String::new(), &options, &pipeline).write(&module, &info, None);
    let names = direct.unwrap().entry_point_names;
    assert!(matches!(names[..], [Ok(_)]), "{names:?}");
}

/// A kernel as wgpu's server takes it.
pub struct Task(pub Box<dyn CubeTask<Pass>>);

impl KernelMetadata for Task {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn id(&self) -> KernelId {
        self.0.id()
    }

    fn address_type(&self) -> StorageType {
        self.0.address_type()
    }
}

impl CubeTask<AutoCompiler> for Task {
    fn compile(
        &self,
        compiler: &mut AutoCompiler,
        options: &WgpuCompilationOptions,
        mode: ExecutionMode,
        address: StorageType,
    ) -> Result<CompiledKernel<AutoCompiler>, CompilationError> {
        let id = self.id();
        let other = KEYS.lock().unwrap().insert(id.stable_hash(), id.clone());
        assert!(other.is_none_or(|other| other == id), "a cache would mistake another for {id:?}");

        let compile = |pass: &mut Pass| self.0.compile(pass, options, mode, address);
        compile(&mut Pass::Naga)?;
        compile(&mut Pass::Metal)?;
        // A name is like `burn_chain_ops::kernels::unit::fold::unit_fold::UnitFold<..>`.
        let path: Vec<_> = self.name().split('<').next().unwrap().split("::").collect();
        TRANSLATED.lock().unwrap().insert(format!("{}::{}", path[2], path[path.len() - 2]));

        // The compiler for SPIR-V cannot be cloned, so the pass borrows it by an exchange.
        let borrowed = mem::replace(compiler, AutoCompiler::Wgsl(Default::default()));
        let mut pass = Pass::Device(Box::new(borrowed));
        let compiled = compile(&mut pass);
        if let Pass::Device(own) = pass {
            *compiler = *own;
        }
        let CompiledKernel { entrypoint_name, debug_name, source, repr, cube_dim, debug_info } =
            compiled?;
        let repr = repr.and_then(|runnable| runnable.0);
        Ok(CompiledKernel { entrypoint_name, debug_name, source, repr, cube_dim, debug_info })
    }
}
