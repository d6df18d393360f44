//! The end-to-end tests, in one binary so that they are linked once.

mod readme;
mod scan;
mod wire;
