//! Link options of the driver library.

fn main() {
    // A program's loader would otherwise interpose the `ze*` functions that we put in our tables.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // The loader closes its drivers while our threads still run their code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
