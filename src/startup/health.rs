//! Which of the driver's own copies give the right bytes on a device: by engine, strategy and direction.

use super::exit::StartingUp;
use super::fleet::{Finding, Fleet, Subject};
use super::probe::{End, Method, Probe};
use super::samples::{RUNS, SMALL_REGIONS, WHOLE};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::{Direction, Engine, Strategy};
use crate::queue::Device;

impl Fleet {
    /// Whether the device has a safe method in every direction. A wedged one costs one timeout, and no other device anything.
    pub fn health(&self, index: usize) -> std::result::Result<&(), &Error> {
        self.records[index].health.get_or_probe(|| {
            let (device, mut failures) = (&self.devices[index], Vec::new());
            self.refuse_if_stuck(device)?;
            let _starting = StartingUp::now();
            let outcome = probe_methods(&mut Probe::new(self), device, &mut failures);
            let update = "update the driver, and run `cze report`";
            let text = match &outcome {
                Ok(()) if failures.is_empty() => None,
                Ok(()) => Some(format!("{device} avoids what failed its probe: {}; {update}", failures.join(", and "))),
                Err(error) if error.kind() == ErrorKind::OutOfMemory => Some(format!("{device} is probed again later: {error}")),
                Err(error) => Some(format!(
                    "{device} fails a plain copy: {error}; look for a hang in dmesg, end other programs that use it, or reset it"
                )),
            };
            self.note(Subject::Device(index), text.map(|text| Finding { is_fault: true, text }));
            outcome
        })
    }
}

fn probe_methods(probe: &mut Probe, device: &Device, failures: &mut Vec<String>) -> Result<()> {
    let (near, host) = (End::Device(device.index), End::Host(device.index));
    let directions = [
        (Direction::HostToDevice, [host, near]),
        (Direction::DeviceToHost, [near, host]),
        (Direction::WithinDevice, [near, near]),
        (Direction::HostToHost, [host, host]),
    ];
    probe.allocate(device.index)?;
    let engines = probe.engines(device.index);
    find_carriers(probe, device.index, &engines)?;
    for (&engine, (direction, ends)) in
        engines.iter().flat_map(|engine| directions.map(|direction| (engine, direction)))
    {
        for (strategy, samples) in [(Strategy::Plain, RUNS), (Strategy::Region, SMALL_REGIONS)] {
            let on_queue = |copy_queue| Method { executor: device.index, copy_queue, engine, strategy };
            let mut methods = (0..device.gpu.queues(engine).len()).map(on_queue);
            let failure = failure_in(methods.try_for_each(|method| probe.try_out(method, ends, samples)))?;
            device.note_verdict(direction, (engine, strategy), failure.is_none());
            // A region copy that exceeds a limit goes by 1D copies, so it is no safer than those.
            if let Some(failure) = failure {
                failures.push(failure.to_string());
                break;
            }
        }
    }
    match directions.iter().any(|&(direction, _)| device.passed(direction).is_empty()) {
        true => Err(Error::new(ErrorKind::Driver, failures.join(", and "))),
        false => Ok(()),
    }
}

/// Every trial needs one way to fill the device's memory and one to read it. This finds a pair that keeps a pattern whole.
fn find_carriers(probe: &mut Probe, index: usize, engines: &[Engine]) -> Result<()> {
    let mut failure = Error::new(ErrorKind::Driver, "it has no engine");
    for carriers in engines.iter().flat_map(|&up| engines.iter().map(move |&down| [up, down])) {
        probe.carriers.insert(index, carriers);
        let upload = Method { executor: index, copy_queue: 0, engine: carriers[0], strategy: Strategy::Plain };
        match failure_in(probe.try_out(upload, [End::Host(index), End::Device(index)], WHOLE))? {
            Some(error) => failure = error,
            None => return Ok(()),
        }
    }
    let device = &probe.fleet.devices[index];
    for (direction, &engine) in
        Direction::ALL.into_iter().flat_map(|direction| engines.iter().map(move |engine| (direction, engine)))
    {
        device.note_verdict(direction, (engine, Strategy::Plain), false);
    }
    Err(failure)
}

/// A trial's error, if that is the method's own fault. Any other ends the probe.
fn failure_in(outcome: Result<()>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::Driver => Err(error),
        outcome => Ok(outcome.err()),
    }
}
