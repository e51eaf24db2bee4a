//! Runs tests on Intel's driver over the simulated card, and steers that card. `docs/contributing/simulated-card.md` has the words.

use crate::Environment;
use std::ffi::{CString, c_char};
use std::path::Path;
use std::process::Command;

/// A test whose variables set this one runs on that card.
pub const MODEL: &str = "SIM_CARD_MODEL";

/// The variables with which the driver calls itself the build that many A770s still run.
pub const BUILD_29138: Environment = &[("NEOReadDebugKeys", "1"), ("OverrideDriverVersion", "17002962")];

/// The cards to test, as an axis for [`isolated_on`](crate::isolated_on).
pub fn all() -> (&'static str, &'static [&'static str]) {
    const CARDS: &[&str] = &["a770", "b580", "pvc"];
    let only = std::env::var("TEST_CARD").ok().map(|only| CARDS.iter().find(|card| **card == only).unwrap());
    (MODEL, only.map_or(CARDS, std::slice::from_ref))
}

pub(crate) fn named_in<'a>(environment: Environment<'a>) -> Option<&'a str> {
    environment.iter().find(|(name, _)| *name == MODEL).map(|(_, card)| *card)
}

/// Starts the program on the card that the variables name, if they name one.
pub fn command(program: &Path, environment: Environment) -> Command {
    let Some(card) = named_in(environment) else { return Command::new(program) };
    let mut command = Command::new(std::env::var_os("TEST_SIM_CARD").unwrap());
    command.arg(card).arg(program);
    command
}

/// Whether this process runs on a card.
pub fn is_present() -> bool {
    std::env::var_os(MODEL).is_some()
}

fn call<T>(function: &str, words: &str) -> T {
    let (words, process) = (CString::new(words).unwrap(), libloading::os::unix::Library::this());
    // SAFETY: both of the card's functions take one string, and the callers below name their results.
    unsafe { process.get::<unsafe extern "C" fn(*const c_char) -> T>(function.as_bytes()).unwrap()(words.as_ptr()) }
}

/// Gives orders such as `hold 0 compute`.
pub fn control(orders: &str) {
    call("simCardControl", orders)
}

/// Answers questions such as `launches 0`.
pub fn count(question: &str) -> u64 {
    call("simCardCount", question)
}
