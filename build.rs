//! Gives the shared library its SONAME, and generates the C header that a test compares with the committed one.

use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcelerity_ze.so.{}", env!("CARGO_PKG_VERSION_MAJOR"));
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file("cbindgen.toml")?)
        .with_src("src/ffi/mod.rs")
        .generate()?
        .write_to_file(Path::new(&std::env::var("OUT_DIR")?).join("celerity_ze.h"));
    Ok(())
}
