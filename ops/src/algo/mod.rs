//! The algorithms. Each has a plan, which is a pure function of a problem, the device's limits and the
//! tuning; a bound on its scratch; and a run, which launches kernels as the plan says. The plan of
//! [`multi_dot`] is only its bracketing.
//!
//! | Algorithm | Gives | Built on |
//! |---|---|---|
//! | [`product`] | Each chain's whole product. | |
//! | [`scan`] | A start's last state, or every state. | |
//! | [`apply`] | A start's last state, by way of the product. | `product`, `scan` |
//! | [`forget`] | The last state of a table's chains, by runs that start from a guess. | `product`, `scan` |
//! | [`forward_backward`] | The gradient by each state, in log space and max-plus. | `scan` |
//! | [`decode`] | Totals, marginals and best paths. | `forward_backward` |
//! | [`backward`] | The gradients of every float argument. | `scan`, `forward_backward` |
//! | [`repair`] | Any of those again, for the chains that their kernels marked. | |
//! | [`stratify`] | Runs of a chain, in a form that keeps every direction. | |
//! | [`power`] | Powers of matrices in f64, for the host to check. | |
//! | [`multi_dot`] | The product of factors of different shapes, and its gradients. | |

pub mod apply;
pub mod backward;
pub mod common;
pub mod decode;
pub mod forget;
pub mod forward_backward;
pub mod multi_dot;
pub mod power;
pub mod product;
pub mod repair;
pub mod scan;
pub mod stratify;
