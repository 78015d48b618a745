//! Choosing kernels by their names.

use debuginfo::{demangle, without_signature};

/// Whether a glob fits a kernel's name, with or without its namespaces and template arguments.
pub fn names_kernel(glob: &str, name: &str) -> bool {
    let glob = wildmatch::WildMatch::new(glob);
    let untemplated = name.split('<').next().unwrap_or(name);
    let bare = untemplated.rsplit("::").next().unwrap_or(name);
    let unqualified = &name[untemplated.len() - bare.len()..];
    [name, untemplated, unqualified, bare]
        .iter()
        .any(|name| glob.matches(name))
}

/// The same for a kernel's symbol.
pub fn names_kernel_symbol(glob: &str, symbol: &str) -> bool {
    glob == symbol || names_kernel(glob, without_signature(&demangle(symbol)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_may_leave_out_namespaces_and_template_arguments() {
        let fits = |glob| names_kernel_symbol(glob, "_ZN2ns5scaleIfEEvPT_");
        assert!(
            ["sca*", "ns::scale", "ns::scale<float>", "scale<float>"]
                .into_iter()
                .all(fits)
        );
        assert!(!fits("float"));
    }
}
