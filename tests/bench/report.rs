//! Figures, and the Markdown tables that hold them.

use std::time::Duration;

pub fn milliseconds_at(percentile: usize, samples: &mut [Duration]) -> f64 {
    samples.sort();
    samples[samples.len() * percentile / 100].as_secs_f64() * 1000.0
}

pub fn print_header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
