//! Builds the test of the order against SYCL with the user's own DPC++, whose runtime is the one that counts.

use super::{Outcome, Workshop, attempt};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

const SOURCES: [(&str, &str); 5] = [
    ("sycl_order.cc", include_str!("../../../../examples_cpp/sycl_order/sycl_order.cc")),
    ("celerity_ze.h", include_str!("../../../../include/celerity_ze.h")),
    ("celerity_ze.hpp", include_str!("../../../../include/celerity_ze.hpp")),
    ("celerity_ze_sycl.hpp", include_str!("../../../../include/celerity_ze_sycl.hpp")),
    ("celerity_ze_detail/lane_order.hpp", include_str!("../../../../include/celerity_ze_detail/lane_order.hpp")),
];

/// Where the library may be, from the folder of `cze`. Elsewhere, the linker's own search finds it.
const LIBRARY_FOLDERS: [&str; 4] = [".", "../lib", "../lib64", "../lib/x86_64-linux-gnu"];
const LIBRARY: &str = concat!("libcelerity_ze.so.", env!("CARGO_PKG_VERSION_MAJOR"));

pub fn build_and_run(compiler: &Path, cze: &Path, workshop: &Workshop) -> std::io::Result<Outcome> {
    let scratch = &workshop.scratch;
    std::fs::create_dir_all(scratch.path().join("celerity_ze_detail"))?;
    SOURCES.iter().try_for_each(|(name, text)| std::fs::write(scratch.path().join(name), text))?;
    let (program, mut build) = (scratch.path().join("sycl_order"), Command::new(compiler));
    build.args(["-fsycl", "-O1", "-Wno-deprecated-declarations", "-I"]).arg(scratch.path());
    build.arg(scratch.path().join(SOURCES[0].0)).arg("-o").arg(&program).arg(format!("-l:{LIBRARY}"));
    for folder in
        LIBRARY_FOLDERS.map(|folder| cze.with_file_name(folder)).iter().filter(|folder| folder.join(LIBRARY).exists())
    {
        build.arg("-L").arg(folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
    }
    match attempt(&mut build, workshop) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Outcome {
            passed: None,
            verdict: format!(
                "not run: there is no {}; source oneAPI's setvars.sh, or give --dpcpp",
                compiler.display()
            ),
            output: String::new(),
        }),
        Ok(built) if built.passed == Some(true) => attempt(&mut Command::new(program), workshop),
        failed => failed.map(|built| Outcome { verdict: format!("{}, in building it", built.verdict), ..built }),
    }
}
