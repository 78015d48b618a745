//! Building the shim into a library that programs load, for the build scripts of the back ends. It
//! calls rustc and the linker itself, since a nested cargo would need a lock.

use shim::pools::{CUPY_FREE_SYMBOL, CUPY_MALLOC_SYMBOL};
use shim::stubs::DETOURS_SYMBOL;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Links the library `name` into the build script's output folder. `entries` is the file of
/// assembly through which it is entered, and `generated` follows that. It has `room` bytes for
/// detours. `kept` are symbols that only the debugger refers to.
pub fn build(name: &str, entries: &str, generated: &str, room: u32, kept: &[&str]) -> Result {
    let source = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../shim/src");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed={}", source.display());

    run(Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-name=shim"])
        .args(["--crate-type=staticlib", "--cfg=loadable"])
        .args(["-Copt-level=2", "-Cpanic=abort", "-Clto"])
        .args(["-Cforce-unwind-tables", "--target", &env::var("TARGET")?])
        .arg(source.join("lib.rs"))
        .arg("-o")
        .arg(out.join("shim.a")))?;
    let assembly = [
        &fs::read_to_string(source.join("frame.s"))?,
        &fs::read_to_string(source.join(entries))?,
        generated,
        &format!("function {DETOURS_SYMBOL}\n.skip {room}\nend {DETOURS_SYMBOL}\n"),
    ];
    fs::write(out.join("entries.s"), assembly.concat())?;
    let kept = [CUPY_MALLOC_SYMBOL, CUPY_FREE_SYMBOL].iter().chain(kept);
    run(linker(name)?
        .args(["entries.s", "shim.a", "-pthread", "-ldl"])
        .arg("-Wl,--exclude-libs,ALL,--gc-sections")
        .args(kept.map(|symbol| format!("-Wl,-u,{symbol}"))))
}

/// The start of the command that links the library `name`.
pub fn linker(name: &str) -> Result<Command> {
    let mut command = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    command
        .current_dir(env::var("OUT_DIR")?)
        .args(["-shared", "-nostartfiles", "-o", name]);
    command.arg(format!(
        "-Wl,-soname,{name},-z,now,-z,defs,-z,noexecstack,--eh-frame-hdr,--strip-debug"
    ));
    Ok(command)
}

pub fn run(command: &mut Command) -> Result {
    let status = command
        .status()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("{command:?} failed").into())
    }
}
