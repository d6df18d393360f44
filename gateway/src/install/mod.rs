//! From a source to an installed plugin: stage, scan, try, get consent, and only then switch.
//!
//! Until the switch nothing changes outside a staging folder, and none of the plugin's code runs outside
//! the sandbox.

mod candidate;
mod offer;
mod progress;
mod remove;
mod source;
mod switch;

pub use self::{
    candidate::Candidate,
    offer::Offer,
    progress::Progress,
    source::{Fetched, fetch},
    switch::Installed,
};
use crate::{config::Settings, host::Host, store::Store};

#[derive(Clone, Copy)]
pub struct Installer<'a> {
    pub host: &'a Host,
    pub settings: &'a Settings,
    pub store: &'a Store,
}
