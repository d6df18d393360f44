//! The home folder and its `gateway.toml`: reading it, checking it, editing it, and keeping it live.

mod agent;
mod changes;
mod check;
mod edit;
mod endpoint;
mod expand;
mod home;
mod layout;
mod limits;
mod live;
mod own_keys;
mod read;
mod sections;
mod sharing;
#[cfg(test)]
mod tests;
mod tools;
mod values;

pub use self::{
    agent::{Agent, BUILT_IN, Project, Slots},
    changes::Change,
    check::check_name,
    edit::Editor,
    endpoint::Endpoint,
    expand::literal,
    home::{Home, write_atomically},
    limits::Limits,
    live::Settings,
    own_keys::{shared_part, store_settings, without_store},
    sections::*,
    sharing::{Exclusion, Part, Sharing},
    values::{Network, OnError, Period, ScanMode, Size, Trust, Unenforced},
};
