//! The emulated machine: its drivers and devices, read once from the environment.

use crate::entry::{Outcome, misuse};
use crate::profile::{ARC_A770, INTEGRATED, NPU, PROFILES, Profile};
use crate::{report, variable};
use level_zero_sys::*;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;

const MAX_DEVICES: usize = 64;

/// Drivers and devices never go away, so their handles are just numbers below those of all other objects.
const FIRST_DRIVER: usize = 0x1000;
const FIRST_DEVICE: usize = 0x2000;

#[derive(Debug)]
pub struct Device {
    pub handle: ze_device_handle_t,
    pub profile: Profile,
    pub driver: usize,
    /// Its place among the listed devices before any affinity mask; a tile has its card's. Faults go by this number.
    pub number: usize,
    /// Its index in its card, if it is a sub-device.
    pub tile: Option<usize>,
    /// Whether `zeDeviceGet` returns it.
    pub listed: bool,
    pub memory: u64,
}

/// Where an object's commands run.
#[derive(Clone, Copy, Debug)]
pub struct Engine {
    pub device: &'static Device,
    /// Whether it only copies.
    pub blitter: bool,
    /// The queue group, and the index in it.
    pub place: [u32; 2],
}

/// What all lists and queues of one engine share.
pub type HardwareStream = (ze_device_handle_t, [u32; 2]);

impl Engine {
    pub fn hardware_stream(&self) -> HardwareStream {
        (self.device.handle, self.place)
    }
}

#[derive(Debug)]
pub struct Machine {
    pub profile: Profile,
    pub drivers: usize,
    pub devices: Vec<Device>,
    pub peers: bool,
    pub seed: u64,
    pub on_cuda: bool,
    /// It differs with the peer access, and with the faults that the process starts with.
    pub board: u16,
}

/// The machine. If a setting is bad, it says so once and the driver does not start.
pub fn get() -> Outcome<&'static Machine> {
    static MACHINE: OnceLock<Option<Machine>> = OnceLock::new();
    let start = || {
        report::watch_for_fork();
        Machine::from_env().inspect_err(|error| report::say(format_args!("{error}"))).ok()
    };
    MACHINE.get_or_init(start).as_ref().ok_or(ZE_RESULT_ERROR_UNINITIALIZED.into())
}

pub fn device(handle: ze_device_handle_t) -> Outcome<&'static Device> {
    let device = get()?.devices.get(handle.0.wrapping_sub(FIRST_DEVICE));
    device.ok_or_else(|| misuse(ZE_RESULT_ERROR_INVALID_NULL_HANDLE, format!("{:#x} is not a device", handle.0)))
}

pub fn driver(handle: ze_driver_handle_t) -> Outcome<usize> {
    let (index, drivers) = (handle.0.wrapping_sub(FIRST_DRIVER), get()?.drivers);
    Some(index)
        .filter(|&index| index < drivers)
        .ok_or_else(|| misuse(ZE_RESULT_ERROR_INVALID_NULL_HANDLE, format!("{:#x} is not a driver", handle.0)))
}

pub fn switch(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

fn setting<T>(name: &str, default: T, valid: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, String> {
    variable(name).map_or(Ok(default), |value| {
        parse(&value.to_ascii_lowercase()).ok_or(format!("{name}={value:?} is not valid; use {valid}"))
    })
}

impl Machine {
    fn from_env() -> Result<Self, String> {
        let keys = PROFILES.map(|profile| profile.key).join(", ");
        let (profile, mixed) =
            setting("ZE_EMULATOR_PROFILE", (ARC_A770, false), &format!("one of: {keys}, mixed"), |key| {
                PROFILES
                    .into_iter()
                    .find(|profile| profile.key == key)
                    .map(|profile| (profile, false))
                    .or((key == "mixed").then_some((ARC_A770, true)))
            })?;
        let engines = if cfg!(feature = "cuda") {
            "software or cuda"
        } else {
            "software; cuda needs the cargo feature of that name"
        };
        let on_cuda = setting("ZE_EMULATOR_ENGINE", false, engines, |engine| match engine {
            "software" => Some(false),
            "cuda" => cfg!(feature = "cuda").then_some(true),
            _ => None,
        })?;
        let count =
            setting("ZE_EMULATOR_DEVICES", if on_cuda { 1 } else { 2 }, &format!("0 to {MAX_DEVICES}"), |count| {
                count.parse().ok().filter(|&count| count <= MAX_DEVICES)
            })?;
        let mut machine = Self {
            profile,
            drivers: if mixed { 3 } else { 1 },
            devices: Vec::new(),
            peers: setting("ZE_EMULATOR_PEERS", true, "1 or 0", switch)?,
            seed: setting("ZE_EMULATOR_SEED", 1, "a whole number", |seed| seed.parse().ok())?,
            on_cuda,
            board: BuildHasherDefault::<DefaultHasher>::new()
                .hash_one(["ZE_EMULATOR_PEERS", "ZE_EMULATOR_FAULTS"].map(variable)) as u16,
        };
        let mut cards = vec![(usize::from(mixed), profile); count];
        if mixed {
            cards.insert(0, (0, INTEGRATED));
            cards.push((2, NPU));
        }
        let composite = variable("ZE_FLAT_DEVICE_HIERARCHY").is_some_and(|mode| mode.eq_ignore_ascii_case("composite"));
        let mask = variable("ZE_AFFINITY_MASK");
        for (number, (driver, profile)) in cards.into_iter().enumerate() {
            let names_it =
                |entry: &str| entry.trim().split('.').next().and_then(|card| card.parse().ok()) == Some(number);
            let visible = mask.as_ref().is_none_or(|mask| mask.split(',').any(names_it));
            let tiles = if composite && profile.tiles > 1 { profile.tiles } else { 0 };
            for tile in [None].into_iter().chain((0..tiles).map(Some)) {
                let handle = ze_device_handle_t(FIRST_DEVICE + machine.devices.len());
                let memory = profile.memory * if tile.is_none() { tiles.max(1) as u64 } else { 1 };
                machine.devices.push(Device {
                    handle,
                    profile,
                    driver,
                    number,
                    tile,
                    listed: visible && tile.is_none(),
                    memory,
                });
            }
        }
        Ok(machine)
    }

    pub fn driver_handles(&self) -> Vec<ze_driver_handle_t> {
        (0..self.drivers).map(|index| ze_driver_handle_t(FIRST_DRIVER + index)).collect()
    }
}
