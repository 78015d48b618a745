//! The settings that shape printed values.

#[derive(Debug, Clone)]
pub struct PrintOptions {
    /// One of GDB's format letters: x d u o t c f a s z r.
    pub format: Option<char>,
    pub style: Style,
    pub pretty: bool,
    /// A polymorphic object is shown as the class that it was made as.
    pub shows_true_class: bool,
    /// `None` is unlimited.
    pub max_elements: Option<usize>,
    pub repeat_threshold: Option<usize>,
}

impl Default for PrintOptions {
    fn default() -> Self {
        Self {
            format: None,
            style: Style::Nested,
            pretty: false,
            shows_true_class: false,
            max_elements: Some(200),
            repeat_threshold: Some(10),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// As `print` does: a pointer has its type in front.
    Print,
    /// As `info locals` does.
    Nested,
    /// As the arguments in a frame's line: `...` for what is not a scalar.
    Summary,
}
