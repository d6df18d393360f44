//! The home folder and its `gateway.toml`: reading it, checking it, editing it, and keeping it live.

mod agent;
mod check;
mod edit;
mod endpoint;
mod expand;
mod home;
mod layout;
mod limits;
mod live;
mod read;
mod sections;
#[cfg(test)]
mod tests;
mod tools;
mod values;

pub use self::{
    agent::{Agent, BUILT_IN, Project, Slots},
    edit::Editor,
    endpoint::Endpoint,
    expand::literal,
    home::{Home, write_atomically},
    limits::Limits,
    live::Settings,
    sections::*,
    values::{Network, OnError, Period, ScanMode, Size, Trust, Unenforced},
};
