//! Who made each CUDA call, how often, and for how long.

#[derive(clap::Args)]
pub struct Options {}

/// Returns the exit status.
pub fn run(_options: Options) -> anyhow::Result<i32> {
    todo!()
}
