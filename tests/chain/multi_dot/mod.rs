pub fn tests<B: burn_chain::ChainBackend>() -> Vec<crate::harness::Test<B>> {
    vec![]
}
