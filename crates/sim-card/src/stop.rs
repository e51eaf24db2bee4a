//! Why an engine cannot go on.

/// Ends a batch.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// What a real card would fault on. The context is banned, and the program goes on.
    Fault(String),
    /// What a real card may well do, and this one cannot. The run ends, since no result could be trusted.
    Unknown(String),
}

pub type Outcome<T = ()> = Result<T, Stop>;

pub fn unknown<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Stop::Unknown(what.into()))
}

/// The exit status when the card itself fails, as opposed to the program.
const EX_SOFTWARE: i32 = 70;

pub fn end_run(message: &str) -> ! {
    eprintln!("sim-card: {message}");
    // SAFETY: it takes no pointer. Exit handlers are skipped because they would call into the driver again.
    unsafe { libc::_exit(EX_SOFTWARE) }
}

pub fn end_run_for_unknown(what: &str) -> ! {
    end_run(&format!(
        "the card does not know {what}. This driver, compiler or program needs more than is simulated. \
         docs/contributing/simulated-card.md names the versions that are known to work; the rest must be added to crates/sim-card"
    ))
}
