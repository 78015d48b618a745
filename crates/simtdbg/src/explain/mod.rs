//! Why a program crashed, from its core file, or why it hangs.

#[derive(clap::Args)]
pub struct Options {}

/// Returns the exit status.
pub fn run(_options: Options) -> anyhow::Result<i32> {
    todo!()
}
