//! A device and a tuning, the transfers to and from it, and calls whose memory is measured.

use std::sync::Arc;

use burn_chain_ops::{self as ops, ChainSpec, Chains, Factors, Forced, Gpu, Grads, Limits, Meter};
use burn_chain_ops::{
    Options, Outputs, Plan, Scalar, Scale, Tuning, Upstream, View, Yield, exponent,
};
use cubecl::ir::{ElemType, IntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

pub type Spec = ChainSpec<View<Scalar>, View<ElemType>>;

/// On a call of a realistic size, a plan's bound is at most so many times the scratch that is used.
pub const SLACK: u64 = 3;

/// The real kernel family that a shrunken tuning leaves to the planner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Unit,
    Block,
    Tiled,
    Tree,
}

pub struct Rig<R: Runtime> {
    pub gpu: Gpu<R>,
    pub tuning: Tuning,
    /// The type that floats are uploaded and downloaded in.
    pub scalar: Scalar,
    /// The most times the scratch that a call uses that its plan's bound may be.
    pub slack: Option<u64>,
}

impl<R: Runtime> Rig<R> {
    pub fn new(client: ComputeClient<R>) -> Self {
        Self { gpu: Gpu::new(client), tuning: Tuning::default(), scalar: Scalar::F32, slack: None }
    }

    /// Leaves runs of four, room for six partial products, a tiny grid and the least shared memory.
    pub fn shrink(&mut self, family: Family, size: usize) {
        let tuning = &mut self.tuning;
        (tuning.unit.largest_size, tuning.tiled.largest_size) = match family {
            Family::Unit | Family::Block => (size, 0),
            Family::Tiled => (0, size),
            Family::Tree => (0, 0),
        };
        (tuning.unit.shortest_run, tuning.tiled.shortest_run, tuning.longest_run) = (2, 2, 4);
        tuning.scan_launches = 0;
        let chunks = if size > 4 { 64 } else { 16 };
        tuning.block.chunks = if family == Family::Block { chunks } else { 1 };
        let size = if family == Family::Tree { size.next_multiple_of(4) } else { size };
        tuning.scratch_bytes = (6 * size * (size * self.scalar.bytes()).max(8)) as u64;
        let Limits { f64, .. } = self.gpu.limits;
        self.gpu.limits = Limits { grid: [3, 2, 65_535], f64, ..Limits::PORTABLE };
    }

    pub fn upload(&self, values: &[f64]) -> Handle {
        let bytes = values.iter().flat_map(|&x| match self.scalar {
            Scalar::F64 => x.to_ne_bytes().to_vec(),
            _ => (x as f32).to_ne_bytes().to_vec(),
        });
        self.gpu.client.create_from_slice(&bytes.collect::<Vec<_>>())
    }

    pub fn download(&self, handle: Handle) -> Vec<f64> {
        let bytes = self.gpu.client.read_one(handle).unwrap();
        match self.scalar {
            Scalar::F64 => f64::from_bytes(&bytes).to_vec(),
            _ => f32::from_bytes(&bytes).iter().map(|&x| f64::from(x)).collect(),
        }
    }

    pub fn download_integers(&self, handle: Handle) -> Vec<i32> {
        i32::from_bytes(&self.gpu.client.read_one(handle).unwrap()).to_vec()
    }

    pub fn floats(&self, values: &[f64], shape: &[usize]) -> View<Scalar> {
        View::dense(self.upload(values), shape, self.scalar)
    }

    pub fn ones(&self, shape: &[usize]) -> View<Scalar> {
        self.floats(&vec![1.0; shape.iter().product()], shape)
    }

    /// Stores a tensor as CUDA does, with a power of two of places for each row. The gaps hold NaN.
    pub fn padded(&self, values: &[f64], shape: &[usize]) -> View<Scalar> {
        let (&width, outer) = shape.split_last().unwrap();
        let pitch = width.next_power_of_two();
        let row = |row: &[f64]| [row, &vec![f64::NAN; pitch - width]].concat();
        let buffer: Vec<_> = values.chunks(width).flat_map(row).collect();
        let strides = (1..=outer.len()).map(|axis| pitch * outer[axis..].iter().product::<usize>());
        let strides: Vec<_> = strides.chain([1]).collect();
        View::new(self.upload(&buffer), shape, &strides, self.scalar)
    }

    pub fn integers(&self, values: &[i32], shape: &[usize]) -> View<ElemType> {
        let handle = self.gpu.client.create_from_slice(i32::as_bytes(values));
        View::dense(handle, shape, ElemType::Int(IntKind::I32))
    }

    /// The products of `count` dense stacks.
    pub fn stack(&self, values: &[f64], count: usize, size: usize) -> Spec {
        let length = values.len() / (count * size * size);
        let stack = self.floats(values, &[count, length, size, size]);
        Spec::of(Factors::Stack(stack), Options::new(&[count], length, size))
    }

    pub fn plan(&self, spec: &Spec) -> Plan {
        Plan::forward(&Chains::new(spec.clone()), &self.gpu.limits, &self.tuning).unwrap()
    }

    /// The plan for every gradient.
    pub fn backward_plan(&self, spec: &Spec) -> Plan {
        let (chains, wanted) = (Chains::new(spec.clone()), spec.floats().map(|_| true));
        Plan::backward(&chains, wanted, &self.gpu.limits, &self.tuning).unwrap()
    }

    pub fn assert_plans(&self, spec: &Spec, words: &str) {
        let plan = self.plan(spec).to_string();
        assert!(plan.contains(words), "{plan}, and not {words}");
    }

    /// The same device with a new meter.
    pub fn metered(&self) -> (Gpu<R>, Arc<Meter>) {
        let meter = Arc::new(Meter::default());
        (Gpu { meter: Some(meter.clone()), ..self.gpu.clone() }, meter)
    }

    pub fn assert_bounds<'a>(
        &self,
        plan: Plan,
        peak: u64,
        results: impl Iterator<Item = &'a Handle>,
    ) {
        let results: u64 = results.map(Handle::size_in_used).sum();
        let scratch = peak.checked_sub(results).expect("the results are counted");
        assert!(scratch <= plan.scratch_bytes(), "{scratch} bytes were used by the {plan}");
        let tight = self.slack.is_none_or(|slack| plan.scratch_bytes() <= slack * scratch);
        assert!(tight, "only {scratch} bytes were used by the {plan}");
    }

    /// Makes a call. A bound covers a repair too, so to test that it is close, one is forced first.
    fn at_its_peak<T>(&self, call: impl Fn(&Tuning) -> T) -> T {
        if self.slack.is_some() {
            let forced = Forced { repair: true, ..self.tuning.forced };
            call(&Tuning { forced, ..self.tuning });
        }
        call(&self.tuning)
    }

    pub fn run(&self, spec: &Spec) -> Outputs<Handle> {
        let (gpu, meter) = self.metered();
        let call = |tuning: &Tuning| ops::run(&gpu, tuning, &Chains::new(spec.clone())).unwrap();
        let out = self.at_its_peak(call);
        let (floats, ints) = out.clone().into_lists();
        self.assert_bounds(self.plan(spec), meter.peak(), floats.iter().chain(&ints));
        out
    }

    /// Every gradient, given that by the result's values.
    pub fn gradients(&self, spec: &Spec, values: View<Scalar>) -> Grads<Option<Handle>> {
        let ((gpu, meter), chains) = (self.metered(), Chains::new(spec.clone()));
        let (upstream, wanted) =
            (Upstream { values, scale: Scale::Plain }, spec.floats().map(|_| true));
        let call =
            |tuning: &Tuning| ops::gradients(&gpu, tuning, &chains, upstream.clone(), wanted);
        let out = self.at_its_peak(call).unwrap();
        let results: Vec<_> = out.clone().into_iter().flatten().collect();
        self.assert_bounds(self.backward_plan(spec), meter.peak(), results.iter());
        out
    }

    pub fn values(&self, spec: &Spec) -> Vec<f64> {
        self.download(self.run(spec).values)
    }

    /// The mantissas and the exponents of the products.
    pub fn scaled(&self, spec: &Spec) -> (Vec<f64>, Vec<Option<i64>>) {
        let Outputs { values, exponents, .. } = self.run(&yielding(spec.clone(), Yield::Scaled));
        let stored = self.download_integers(exponents.unwrap());
        (self.download(values), stored.as_chunks().0.iter().copied().map(exponent::join).collect())
    }
}

pub fn yielding(mut spec: Spec, result: Yield) -> Spec {
    spec.options.result = result;
    spec
}
