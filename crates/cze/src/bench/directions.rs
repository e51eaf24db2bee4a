//! From where to where a case copies.

use crate::measure::Subject;
use copy_check::Place;

/// A traced copy between devices, where there is no peer. It still crosses a link.
pub const PEER_ON_HOST: &str = "peer-on-host";

/// Which sides are strided.
#[derive(Clone, Copy)]
pub enum Motion {
    Pack,
    Unpack,
    InPlace,
}

/// A place, as the device that runs the copy sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Here,
    Peer,
    Pinned,
    Ordinary,
}

impl End {
    pub fn place(self, subject: &Subject) -> Option<Place> {
        match self {
            Self::Here => Some(Place::Device(subject.device)),
            Self::Peer => subject.peer.map(Place::Device),
            Self::Pinned => Some(Place::Pinned),
            Self::Ordinary => Some(Place::Ordinary),
        }
    }
}

pub const DIRECTIONS: [(&str, [End; 2], Motion); 12] = {
    use {End::*, Motion::*};
    [
        ("d2d", [Here, Here], Pack),
        ("d2h", [Here, Pinned], Pack),
        ("h2d", [Pinned, Here], Unpack),
        ("d2d-unpack", [Here, Here], Unpack),
        ("d2h-strided", [Here, Pinned], InPlace),
        ("h2d-strided", [Pinned, Here], InPlace),
        ("peer", [Here, Peer], Pack),
        ("peer-strided", [Peer, Here], InPlace),
        ("d2o", [Here, Ordinary], Pack),
        ("o2d", [Ordinary, Here], Unpack),
        ("d2o-strided", [Here, Ordinary], InPlace),
        ("o2d-strided", [Ordinary, Here], InPlace),
    ]
};

pub fn names() -> Vec<&'static str> {
    DIRECTIONS.iter().map(|(name, ..)| *name).chain([PEER_ON_HOST, "h2h"]).collect()
}
