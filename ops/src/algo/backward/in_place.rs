//! The adjoint method with no scratch for states. A stack's gradient has the shape of its matrix
//! states, so the forward scan writes those there, and the adjoints' fold replaces each as it
//! passes.

use cubecl::prelude::*;

use super::run::Backward;
use crate::algo::common::Group;
use crate::algo::scan::Scan;
use crate::device::{RowBuffer, States};
use crate::kernels::common::Emit;
use crate::kernels::tiled::TiledShape;
use crate::spec::{Error, Problem};

pub fn run<R: Runtime>(backward: &Backward<R>, shape: TiledShape) -> Result<(), Error> {
    let Backward { forward, adjoint, .. } = backward;
    let Problem { chains, steps, size, .. } = forward.plan.problem;
    let exponents = Some(forward.group.gpu.empty(chains * steps * size * 8));
    let slots = Emit::before_steps(States::new(
        RowBuffer { exponents, ..backward.stack().buffer },
        steps,
        [size; 2],
    ));
    let products = forward.whole_mirroring(&slots, None)?;
    let plan = &adjoint.plan.contracting(shape, forward.group.chains.options.transposed);
    Scan { plan, group: Group { ..adjoint.group }, ..*adjoint }
        .whole_mirroring(&slots, products)
        .map(drop)
}
