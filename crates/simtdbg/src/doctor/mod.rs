//! What can be debugged on this machine and in a program.

#[derive(clap::Args)]
pub struct Options {}

/// Returns the exit status.
pub fn run(_options: Options) -> anyhow::Result<i32> {
    todo!()
}
