//! The man page and the shell completions.

#[derive(clap::Args)]
pub struct Options {}

/// Returns the exit status.
pub fn run(_options: Options) -> anyhow::Result<i32> {
    todo!()
}
