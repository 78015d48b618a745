fn main() {
    // Set by `linking.rs`, which compiles this crate into the libraries that programs load.
    println!("cargo::rustc-check-cfg=cfg(loadable)");
    println!("cargo::rerun-if-changed=build.rs");
}
