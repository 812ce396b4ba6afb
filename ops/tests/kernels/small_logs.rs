//! Tests.

use cubecl::prelude::*;

use crate::Test;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    Vec::new()
}
