//! The full-screen terminal interface.

/// Takes the terminal until `session.options.wants_tui` is cleared or the user quits.
pub fn run(_session: &mut commands::Session, _script: &[String], _history: Vec<String>) -> anyhow::Result<Vec<String>> {
    todo!()
}
