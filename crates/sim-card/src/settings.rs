//! The `SIM_CARD_*` variables.

use crate::model::{Family, MODELS, Model};

pub const MOST_CARDS: usize = 4;

/// What a card can do with another card's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    On,
    /// The import is refused, as on many desktop boards.
    Off,
    /// The import succeeds, so the driver claims access, but the kernel refuses to map it.
    Unmappable,
}

impl Peers {
    pub const NAMES: [(&str, Self); 3] = [("on", Self::On), ("off", Self::Off), ("unmappable", Self::Unmappable)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelDriver {
    I915,
    Xe,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub model: &'static Model,
    pub cards: usize,
    pub peers: Peers,
    pub kernel_driver: KernelDriver,
    pub print_counts: bool,
    /// Large launches and blits are counted and signalled, but move nothing.
    pub skip_work: bool,
}

pub fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let found = choices.iter().find(|(name, _)| *name == text);
    found.map(|(_, value)| *value).ok_or_else(|| format!("{text:?} is not one of {}", names()))
}

impl Settings {
    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        fn choose<T: Copy>(
            variable: &dyn Fn(&str) -> Option<String>,
            name: &str,
            choices: &[(&str, T)],
            default: T,
        ) -> Result<T, String> {
            variable(name).map_or(Ok(default), |text| one_of(&text, choices).map_err(|why| format!("{name}: {why}")))
        }
        let switch = [("0", false), ("1", true)];
        let model = choose(variable, "SIM_CARD_MODEL", &MODELS.map(|model| (model.name, model)), MODELS[0])?;
        let drivers = [("i915", KernelDriver::I915), ("xe", KernelDriver::Xe)];
        let usual_driver = if model.family == Family::Alchemist { KernelDriver::I915 } else { KernelDriver::Xe };
        Ok(Self {
            model,
            cards: choose(variable, "SIM_CARD_COUNT", &[("1", 1), ("2", 2), ("3", 3), ("4", MOST_CARDS)], 2)?,
            peers: choose(variable, "SIM_CARD_PEERS", &Peers::NAMES, Peers::On)?,
            kernel_driver: choose(variable, "SIM_CARD_KERNEL", &drivers, usual_driver)?,
            print_counts: choose(variable, "SIM_CARD_STATS", &switch, false)?,
            skip_work: choose(variable, "SIM_CARD_SKIP_WORK", &switch, false)?,
        })
    }

    #[cfg(test)]
    pub fn of(model: &str) -> Self {
        Self::read(&|name| (name == "SIM_CARD_MODEL").then(|| model.to_owned())).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_card_gets_the_kernel_driver_that_distributions_give_it() {
        let drivers = ["a770", "b580", "pvc"].map(|model| Settings::of(model).kernel_driver);
        assert_eq!(drivers, [KernelDriver::I915, KernelDriver::Xe, KernelDriver::Xe]);
    }

    #[test]
    fn a_bad_value_is_named_with_its_variable() {
        let refusal = Settings::read(&|name| (name == "SIM_CARD_COUNT").then(|| "5".to_owned())).unwrap_err();
        assert_eq!(refusal, "SIM_CARD_COUNT: \"5\" is not one of 1, 2, 3, 4");
    }
}
