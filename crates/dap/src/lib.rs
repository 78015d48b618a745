//! The Debug Adapter Protocol server.

/// Serves one editor on stdin and stdout, until it disconnects.
pub fn serve() -> anyhow::Result<()> {
    todo!()
}
