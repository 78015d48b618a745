//! Printing large containers through libstdc++'s own Python printers, beside GDB.

use anyhow::Result;

use super::{Bench, Measurement};

const SIZES: [u32; 2] = [10_000, 100_000];

/// A printer that the user registers comes before the built-in one.
const REGISTRATION: &str = "python import sys; sys.path.insert(0, '/usr/share/gcc/python'); \
                            import libstdcxx.v6; libstdcxx.v6.register_libstdcxx_printers(None)";

pub fn measure(bench: &Bench) -> Result<Vec<Measurement>> {
    let program = testkit::try_built("scripted_host")?.join("scripted_host");
    let mut all = Vec::new();
    for size in SIZES {
        let last = size - 1;
        let containers = [
            ("vector", "numbers", format!(", {last}}}\n")),
            ("map", "names", format!("[{last}] = \"n{last}\"}}\n")),
        ];
        for (kind, variable, expected) in containers {
            let commands = [
                REGISTRATION,
                "set print elements unlimited",
                "break add",
                &format!("run {size}"),
                "up",
                &format!("print {variable}"),
            ];
            let name = format!("A {kind} of {size}");
            all.extend(bench.beside_gdb(&name, &program, &commands, &expected, 1.0)?);
        }
    }
    Ok(all)
}
