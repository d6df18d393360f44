//! The harness of the end-to-end tests: a home on disk, the real binary serving it, and ways to wait.

mod binaries;
mod checks;
mod home;
mod model;
pub mod platforms;
mod scene;
mod server;
mod site;
mod unruly;
mod wait;

pub use self::{
    binaries::{binary, repository},
    checks::{assert_says, until_orphans_end},
    home::{Home, Output},
    model::{Latch, ModelRequest, ModelServer, Reply},
    scene::{Events, Scene, signature},
    server::{Answer, Server, is_alive, signal},
    site::Site,
    unruly::Unruly,
    wait::{eventually, until},
};
