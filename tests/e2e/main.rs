//! The end-to-end tests, in one binary so that they are linked once.

mod wire;
mod channels;
mod guards;
mod turns;
mod readme;
mod operator;
mod supervisor;
