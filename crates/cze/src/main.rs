//! `cze`: diagnoses, tests and benchmarks celerity-ze on the machine at hand.

fn main() -> std::process::ExitCode {
    cze::main(Vec::new())
}
