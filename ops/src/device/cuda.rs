//! What NVIDIA's driver knows of a card, and cubecl does not pass on.

use std::sync::LazyLock;

use cudarc::driver::result::{DriverError, device};
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
};

use super::gpu::Card;

/// Each card, after its multiprocessors. cubecl has started the driver before this is first read.
static CARDS: LazyLock<Vec<(usize, Card)>> = LazyLock::new(|| {
    let cards = device::get_count().and_then(|count| (0..count).map(ask).collect());
    cards.unwrap_or_default()
});

#[allow(unsafe_code, reason = "cudarc's safe way to ask would start a context on every card")]
fn ask(ordinal: i32) -> Result<(usize, Card), DriverError> {
    let handle = device::get(ordinal)?;
    // SAFETY: The handle is one that `device::get` gave.
    let get = |attribute| unsafe { device::get_attribute(handle, attribute) };
    let card = Card {
        watched: get(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
        f64_cost: get(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?.max(1) as usize,
    };
    Ok((get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize, card))
}

/// The card with so many multiprocessors. A client does not say which card it has, so of several
/// this gives the worst, and cards of one model then give the same bits.
pub fn card(processors: usize) -> Option<Card> {
    let alike = CARDS.iter().filter(|(count, _)| *count == processors).map(|&(_, card)| card);
    alike.reduce(|one, other| Card {
        watched: one.watched || other.watched,
        f64_cost: one.f64_cost.max(other.f64_cost),
    })
}
