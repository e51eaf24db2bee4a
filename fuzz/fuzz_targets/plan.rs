//! Request checking and planning, against the triple loop. `./dev fuzz` runs it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(failure) = plan_check::check_any_request(bytes) {
        panic!("{failure}");
    }
});
