//! What every entry point does first: count the call, inject a failure, contain panics and report misuse.

use crate::{lock, report};
use level_zero_sys::*;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

/// A call that does not succeed. With a complaint, it is the caller's fault.
#[derive(Debug)]
pub struct Refusal {
    result: ze_result_t,
    complaint: Option<String>,
}

pub type Outcome<T = ()> = Result<T, Refusal>;

pub fn misuse(result: ze_result_t, complaint: impl Into<String>) -> Refusal {
    Refusal { result, complaint: Some(complaint.into()) }
}

impl From<ze_result_t> for Refusal {
    fn from(result: ze_result_t) -> Self {
        Self { result, complaint: None }
    }
}

/// A failure that is waiting for its call.
#[derive(Debug)]
pub struct Injection {
    /// Only calls that match this pattern count. Otherwise all do but those that release something.
    pub only: Option<String>,
    /// The calls that still succeed.
    pub skip: u64,
    pub lasting: bool,
}

#[derive(Debug)]
pub struct Gate {
    /// Calls by name, and a few other things worth counting.
    pub counts: BTreeMap<&'static str, u64>,
    pub injection: Option<Injection>,
    pub torn_down: bool,
    /// The next call that matches this pattern is held, for as long as `is_holding`.
    pub call_to_hold: Option<String>,
    pub is_holding: bool,
}

pub static GATE: Mutex<Gate> = Mutex::new(Gate {
    counts: BTreeMap::new(),
    injection: None,
    torn_down: false,
    call_to_hold: None,
    is_holding: false,
});

pub fn count(what: &'static str) {
    *lock(&GATE).counts.entry(what).or_default() += 1;
}

/// Whether a name fits a pattern with at most one `*`.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.split_once('*').map_or(name == pattern, |(head, tail)| name.starts_with(head) && name.ends_with(tail))
}

impl Gate {
    fn admit(&mut self, call: &'static str) -> Outcome {
        *self.counts.entry(call).or_default() += 1;
        if self.torn_down {
            return Err(ZE_RESULT_ERROR_UNINITIALIZED.into());
        }
        let releases = || call.ends_with("Destroy") || call.starts_with("zeMemFree") || call.contains("Release");
        match self
            .injection
            .as_mut()
            .filter(|due| due.only.as_ref().map_or_else(|| !releases(), |only| matches(only, call)))
        {
            None => Ok(()),
            Some(Injection { skip: skip @ 1.., .. }) => {
                *skip -= 1;
                Ok(())
            }
            Some(_) => {
                self.injection.take_if(|due| !due.lasting);
                *self.counts.entry("injected").or_default() += 1;
                Err(ZE_RESULT_ERROR_UNKNOWN.into())
            }
        }
    }
}

pub fn enter(call: &'static str, body: impl FnOnce() -> Outcome) -> ze_result_t {
    if report::is_forked_child() {
        report::complain(format_args!("{call}: called in a forked child"));
        return ZE_RESULT_ERROR_UNINITIALIZED;
    }
    conclude(call, || {
        let mut gate = lock(&GATE);
        gate.admit(call)?;
        let is_held = gate.call_to_hold.take_if(|pattern| matches(pattern, call)).is_some();
        drop(gate);
        if is_held {
            count("blocked");
            while lock(&GATE).is_holding {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        body()
    })
}

/// The part of [`enter`] that costs no time: it neither counts the call nor lets it fail on purpose.
pub fn conclude(call: &'static str, body: impl FnOnce() -> Outcome) -> ze_result_t {
    match catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Err(misuse(ZE_RESULT_ERROR_UNKNOWN, "the emulator panicked")))
    {
        Ok(()) => ZE_RESULT_SUCCESS,
        Err(Refusal { result, complaint }) => {
            if let Some(complaint) = complaint {
                report::complain(format_args!("{call}: {complaint}"));
            }
            result
        }
    }
}
