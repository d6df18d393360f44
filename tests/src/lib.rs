//! The harness of the end-to-end tests: a home on disk, the real binary serving it, and ways to wait.

mod binaries;
mod home;
mod server;
mod wait;

pub use self::{
    binaries::{binary, repository},
    home::{Home, Output},
    server::{Answer, Server, is_alive, signal},
    wait::{eventually, until},
};
