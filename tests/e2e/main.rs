//! The end-to-end tests, in one binary so that they are linked once.

mod channels;
mod guards;
mod operator;
mod readme;
#[cfg(target_os = "linux")]
mod sandbox;
mod scan;
mod supervisor;
mod turns;
mod wire;
